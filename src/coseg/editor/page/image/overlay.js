// Renders the instances over the image. It samples the instance map per screen pixel, so image size does not matter.

import { $ } from "../dom.js";
import { addListener } from "../events.js";
import { getClass } from "../project.js";
import { state } from "./state.js";
import { viewport } from "./viewport.js";

const INSTANCE_ID_COUNT = 1 << 16;
const CONTOUR_WIDTH = 1.5;
const CONTOUR_WHITENESS = 0.55;
const BACKGROUND_OPACITY = 0.8;
const UNSELECTED_OPACITY = 0.5;
const MAX_PIXEL_RATIO = 2;
/** While the viewport moves, the pixel ratio is 1. Full resolution follows after this delay. */
const FULL_RESOLUTION_DELAY_MS = 150;

const overlay = $("overlay");
const context = overlay.getContext("2d");
const fillColors = new Uint32Array(INSTANCE_ID_COUNT);
const contourColors = new Uint32Array(INSTANCE_ID_COUNT);
let pixelRatio = 1;
let animationFrame, fullResolutionTimer;

/** Blend "#rrggbb" with white, and pack it as one RGBA pixel. */
function packColor(color, alpha, whiteness = 0) {
  const channels = color.match(/\w\w/g).map((hex) => parseInt(hex, 16) * (1 - whiteness) + 255 * whiteness);
  return new Uint32Array(Uint8ClampedArray.of(...channels, 255 * alpha).buffer)[0];
}

/** Contours are lightened and the background is dimmed, so that a red mask is visible on a red object. */
function updateColors({ image, instances }) {
  const hasSelection = state.selectedIds.size > 0;
  fillColors[0] = packColor("#000000", BACKGROUND_OPACITY * state.opacity);
  for (const { id, class_id } of instances) {
    const { color } = getClass(image.group, class_id);
    const isSelected = state.selectedIds.has(id);
    fillColors[id] = packColor(color, state.opacity * (hasSelection && !isSelected ? UNSELECTED_OPACITY : 1));
    contourColors[id] = packColor(color, 1, hasSelection ? Number(isSelected) : CONTOUR_WHITENESS);
  }
}

/** Along one axis, the image pixel under each of `count` canvas pixels from `start`, or -1 outside the image. */
function mapToImagePixels(start, count, offset, imageLength) {
  return Int32Array.from({ length: count }, (_, index) => {
    const pixel = Math.floor(((start + index + 0.5) / pixelRatio - offset) / viewport.scale);
    return pixel >= 0 && pixel < imageLength ? pixel : -1;
  });
}

function sampleInstanceMap({ instanceMap, width }, columns, rows) {
  const ids = new Uint16Array(columns.length * rows.length);
  for (let y = 0; y < rows.length; y++) {
    if (rows[y] < 0) continue;
    const source = rows[y] * width;
    const destination = y * columns.length;
    for (let x = 0; x < columns.length; x++) if (columns[x] >= 0) ids[destination + x] = instanceMap[source + columns[x]];
  }
  return ids;
}

/** `ids` is padded on each side by `border`, the contour's width. */
function colorizeIds(ids, width, height, border) {
  const imageData = new ImageData(width, height);
  const pixels = new Uint32Array(imageData.data.buffer);
  const stride = width + 2 * border;
  const rowOffset = border * stride;
  for (let y = 0; y < height; y++) {
    for (let x = 0, index = (y + border) * stride + border; x < width; x++, index++) {
      const id = ids[index];
      const isInterior =
        !id ||
        (ids[index - border] === id && ids[index + border] === id && ids[index - rowOffset] === id && ids[index + rowOffset] === id);
      pixels[y * width + x] = isInterior ? fillColors[id] : contourColors[id];
    }
  }
  return imageData;
}

/** Render the visible part of a box, which is in image pixels. */
function renderBox(session, [x, y, boxWidth, boxHeight] = [0, 0, session.width, session.height]) {
  const border = Math.round(CONTOUR_WIDTH * pixelRatio);
  const getCanvasSpan = (start, length, offset, limit) => {
    const first = Math.max(0, Math.floor((start * viewport.scale + offset) * pixelRatio) - border);
    const end = Math.min(limit, Math.ceil(((start + length) * viewport.scale + offset) * pixelRatio) + border);
    return [first, end - first];
  };
  const [left, width] = getCanvasSpan(x, boxWidth, viewport.x, overlay.width);
  const [top, height] = getCanvasSpan(y, boxHeight, viewport.y, overlay.height);
  if (width < 1 || height < 1) return;
  updateColors(session);
  const columns = mapToImagePixels(left - border, width + 2 * border, viewport.x, session.width);
  const rows = mapToImagePixels(top - border, height + 2 * border, viewport.y, session.height);
  context.putImageData(colorizeIds(sampleInstanceMap(session, columns, rows), width, height, border), left, top);
}

function scheduleRender(newPixelRatio = Math.min(MAX_PIXEL_RATIO, devicePixelRatio)) {
  cancelAnimationFrame(animationFrame);
  animationFrame = requestAnimationFrame(() => {
    pixelRatio = newPixelRatio;
    [overlay.width, overlay.height] = [Math.round(viewport.width * pixelRatio), Math.round(viewport.height * pixelRatio)];
    if (state.session) renderBox(state.session);
  });
}

addListener("mask", ({ session, box }) => session === state.session && renderBox(session, box));
addListener("viewport", () => {
  scheduleRender(1);
  clearTimeout(fullResolutionTimer);
  if (devicePixelRatio > 1) fullResolutionTimer = setTimeout(scheduleRender, FULL_RESOLUTION_DELAY_MS);
});
addListener("state", (changes) => {
  overlay.hidden = state.isOverlayHidden;
  if (["session", "selectedIds", "opacity"].some((name) => name in changes)) scheduleRender();
});
