// Positions the image on the canvas, and dispatches pointer events to the active tool.

import { $, setAttributes } from "../dom.js";
import { addListener } from "../events.js";
import { isHandledByControl } from "../shortcuts.js";
import "./overlay.js";
import { state } from "./state.js";
import { TOOLS } from "./tools/tools.js";
import { getCanvasPoint, getVisibleBox, viewport, zoomBy } from "./viewport.js";

const PRECOMPUTE_DELAY_MS = 350;
const MIN_PIXELATED_SCALE = 5;
const MIDDLE_BUTTON = 1;
const RIGHT_BUTTON = 2;
const WHEEL_LINE_PIXELS = 30;
const WHEEL_ZOOM_RATE = 0.002;
const PINCH_ZOOM_RATE = 0.01;

const [canvas, imageElement, brushCursor] = [$("stage"), $("picture"), $("nib")];

/** The result of the tool's `onPress`. It may have `onMove(event)`, `onEnd(event)` and `onCancel()`. */
let gesture = null;
let isSpaceHeld = false;
let isPrecomputing = false;
let precomputeTimer;

const getActiveTool = () => TOOLS[isSpaceHeld ? "pan" : state.tool];

/** Returns whether there was an unfinished gesture or scissors contour to discard. */
export function cancelGesture() {
  const cancelled = gesture;
  gesture = null;
  cancelled?.onCancel?.();
  return TOOLS.scissors.discardContour() || Boolean(cancelled);
}

/** Have the server compute the viewport's features in advance, so that a stroke does not wait for them. */
async function precomputeFeatures() {
  const { session, method } = state;
  if (!session?.versionTag || state.tool !== "stroke") return;
  if (isPrecomputing) return schedulePrecompute();
  isPrecomputing = true;
  canvas.classList.add("loading");
  await session.postRequest("view", { view: getVisibleBox(), method }).catch(() => {}); // A stroke reports the same error.
  canvas.classList.remove("loading");
  isPrecomputing = false;
}

export function schedulePrecompute(delayMs = PRECOMPUTE_DELAY_MS) {
  clearTimeout(precomputeTimer);
  precomputeTimer = setTimeout(precomputeFeatures, delayMs);
}

function renderCursor() {
  const tool = getActiveTool();
  canvas.style.cursor = tool.cursor;
  brushCursor.hidden = !tool.hasSize;
  brushCursor.style.width = brushCursor.style.height = `${state.brushSize}px`;
}

canvas.onpointerdown = (event) => {
  if (gesture || !state.session?.versionTag) return;
  event.preventDefault();
  document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const isRemoving = state.isRemoving !== (event.altKey || event.button === RIGHT_BUTTON);
  const handlers = (event.button === MIDDLE_BUTTON ? TOOLS.pan : getActiveTool()).onPress(event, isRemoving);
  gesture = handlers && { ...handlers, pointerId: event.pointerId };
};
canvas.onpointermove = (event) => {
  const [x, y] = getCanvasPoint(event);
  if (!brushCursor.hidden) brushCursor.style.translate = `calc(${x}px - 50%) calc(${y}px - 50%)`;
  if (!gesture) getActiveTool().onHover?.(event);
  else if (event.pointerId === gesture.pointerId) gesture.onMove?.(event);
};
canvas.onpointerup = (event) => {
  if (event.pointerId !== gesture?.pointerId) return;
  const { onEnd } = gesture;
  gesture = null;
  onEnd?.(event);
};
canvas.onpointercancel = cancelGesture;
canvas.oncontextmenu = (event) => event.preventDefault();

function handleWheel(event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PIXELS : 1);
  const rate = event.ctrlKey ? PINCH_ZOOM_RATE : WHEEL_ZOOM_RATE; // Browsers report a pinch as a wheel event with Ctrl.
  zoomBy(Math.exp(-pixels * rate), getCanvasPoint(event));
}
canvas.addEventListener("wheel", handleWheel, { passive: false });

for (const type of ["keydown", "keyup", "blur"]) {
  addEventListener(type, (event) => {
    if (type !== "blur" && (event.key !== " " || isHandledByControl(event))) return;
    isSpaceHeld = type === "keydown";
    renderCursor();
  });
}

addListener("viewport", () => {
  if (!state.session) return;
  const { x, y, scale } = viewport;
  const [width, height] = [state.session.width * scale, state.session.height * scale];
  Object.assign(imageElement.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  imageElement.classList.toggle("pixelated", scale > MIN_PIXELATED_SCALE);
  // Stroke previews use pixel indices, and a pixel's center is at its index plus 0.5.
  setAttributes($("ink"), { transform: `translate(${x} ${y}) scale(${scale}) translate(0.5 0.5)` });
  schedulePrecompute();
});
addListener("state", (changes) => {
  renderCursor();
  if ("tool" in changes || "session" in changes) cancelGesture();
  if ("tool" in changes || "method" in changes) schedulePrecompute(0);
});
