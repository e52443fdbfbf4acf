// The transform from the image to the canvas: image pixel p is drawn at p * scale + (x, y).

import { $ } from "../dom.js";
import { emitEvent } from "../events.js";

const FIT_MARGIN = 20;
/** Panning keeps at least this many screen pixels of the image on the canvas. */
const MIN_VISIBLE_PIXELS = 80;
const MIN_FIT_SCALE = 1e-3;
const MAX_SCALE = 48;

const canvas = $("stage");
const clamp = (value, min, max) => Math.min(max, Math.max(min, value));

export const viewport = { x: 0, y: 0, scale: 1, width: 0, height: 0 };
let imageSize = [1, 1];
let isFitted = true;

function computeFitScale() {
  const scale = Math.min((viewport.width - 2 * FIT_MARGIN) / imageSize[0], (viewport.height - 2 * FIT_MARGIN) / imageSize[1]);
  return clamp(scale, MIN_FIT_SCALE, MAX_SCALE);
}

export function fitImage(size = imageSize) {
  imageSize = size;
  [viewport.width, viewport.height] = [canvas.clientWidth, canvas.clientHeight];
  viewport.scale = computeFitScale();
  viewport.x = (viewport.width - size[0] * viewport.scale) / 2;
  viewport.y = (viewport.height - size[1] * viewport.scale) / 2;
  isFitted = true;
  emitEvent("viewport");
}

export function panBy(dx, dy) {
  const { x, y, scale, width, height } = viewport;
  viewport.x = clamp(x + dx, MIN_VISIBLE_PIXELS - imageSize[0] * scale, width - MIN_VISIBLE_PIXELS);
  viewport.y = clamp(y + dy, MIN_VISIBLE_PIXELS - imageSize[1] * scale, height - MIN_VISIBLE_PIXELS);
  isFitted = false;
  emitEvent("viewport");
}

/** The canvas point (x, y) stays fixed. */
export function zoomBy(factor, [x, y] = [viewport.width / 2, viewport.height / 2]) {
  const clampedFactor = clamp(viewport.scale * factor, computeFitScale() / 2, MAX_SCALE) / viewport.scale;
  viewport.scale *= clampedFactor;
  panBy((viewport.x - x) * (clampedFactor - 1), (viewport.y - y) * (clampedFactor - 1));
}

export function getCanvasPoint(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const toImagePoint = ([x, y]) => [(x - viewport.x) / viewport.scale, (y - viewport.y) / viewport.scale].map(Math.floor);

/** The pixel under the pointer, which may be outside the image. */
export const getImagePoint = (event) => toImagePoint(getCanvasPoint(event));

export const clampToImage = (point) => point.map((value, axis) => clamp(value, 0, imageSize[axis] - 1));

export function getVisibleBox() {
  const [left, top] = clampToImage(toImagePoint([0, 0]));
  const [right, bottom] = clampToImage(toImagePoint([viewport.width, viewport.height]));
  return [left, top, right - left + 1, bottom - top + 1];
}

new ResizeObserver(() => {
  if (!canvas.clientWidth) return;
  [viewport.width, viewport.height] = [canvas.clientWidth, canvas.clientHeight];
  if (isFitted) fitImage();
  else panBy(0, 0);
}).observe(canvas);
