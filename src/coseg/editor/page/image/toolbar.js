// The tool buttons and options, the overlay's opacity, and the zoom controls.

import { $, createElement } from "../dom.js";
import { addListener } from "../events.js";
import { createIcon } from "../icons.js";
import { getClass, project } from "../project.js";
import { bindShortcuts } from "../shortcuts.js";
import { getTargetId, isImageOpen, state, updateState } from "./state.js";
import { TOOLS } from "./tools/tools.js";
import { fitImage, viewport, zoomBy } from "./viewport.js";

const ZOOM_FACTOR = 1.5;
const BRUSH_SIZE_FACTOR = 1.25;
const METHOD_LABELS = { auto: "auto (fastest)", best: "auto + SAM 2", texture: "texture", texton: "texture, by textons" };

const toolButtons = Object.entries(TOOLS).map(([tool, { name, key, hint }]) => {
  const title = `${name} (${key})\n${hint}`;
  const properties = { className: "flat", value: tool, title, ariaLabel: name, onclick: () => updateState({ tool }) };
  return createElement("button", properties, createIcon(tool));
});
$("tools").append(...toolButtons);

function describeTarget() {
  const { name } = getClass(state.session.image.group, state.classId);
  if (state.isRemoving) return state.tool === "stroke" ? "From the objects that it is drawn on" : "From every object";
  if (!state.classId) return "Add a class first";
  if (getTargetId()) return `To the selected “${name}”`;
  return state.newInstance || state.tool === "box" ? `As a new “${name}”` : `To the “${name}” that it touches, or a new one`;
}

function renderToolbar() {
  if (!state.session) return;
  const tool = TOOLS[state.tool];
  for (const button of toolButtons) button.ariaPressed = button.value === state.tool;
  $("tool-name").textContent = tool.name;
  $("hint").textContent = $("hint").title = tool.hint;
  $("aim").textContent = tool.hasMode ? describeTarget() : "";
  $("mode").hidden = !tool.hasMode;
  $("method-option").hidden = !tool.hasMethod;
  $("size-option").hidden = !tool.hasSize;
  $("mode-add").ariaPressed = !state.isRemoving;
  $("mode-remove").ariaPressed = state.isRemoving;
  $("size").value = state.brushSize;
  $("opacity").value = 100 * state.opacity;
  if (!$("method").length) {
    const classicalOptions = project.methods.filter((method) => !(method in METHOD_LABELS)).map((method) => new Option(method));
    $("method").append(
      ...Object.entries(METHOD_LABELS).map(([method, label]) => new Option(label, method)),
      createElement("optgroup", { label: "By color, with no model" }, ...classicalOptions),
    );
  }
}

function resizeBrush(key) {
  const size = key === "]" ? Math.ceil(state.brushSize * BRUSH_SIZE_FACTOR) : Math.floor(state.brushSize / BRUSH_SIZE_FACTOR);
  updateState({ brushSize: Math.max($("size").min, Math.min($("size").max, size)) });
}

const zoomIn = () => zoomBy(ZOOM_FACTOR);
const zoomOut = () => zoomBy(1 / ZOOM_FACTOR);

addListener("state project", renderToolbar);
addListener("viewport", () => ($("zoom-fit").textContent = `${Math.round(100 * viewport.scale)}%`));
$("mode-add").onclick = () => updateState({ isRemoving: false });
$("mode-remove").onclick = () => updateState({ isRemoving: true });
$("method").onchange = (event) => updateState({ method: event.target.value });
$("size").oninput = (event) => updateState({ brushSize: event.target.valueAsNumber });
$("opacity").oninput = (event) => updateState({ opacity: event.target.valueAsNumber / 100 });
$("zoom-in").onclick = zoomIn;
$("zoom-out").onclick = zoomOut;
$("zoom-fit").onclick = () => fitImage();
for (const type of ["keyup", "blur"]) addEventListener(type, () => state.isOverlayHidden && updateState({ isOverlayHidden: false }));

bindShortcuts("Tools", isImageOpen, [
  ...Object.entries(TOOLS).map(([tool, { name, key }]) => [[key], name, () => updateState({ tool })]),
  [["X"], "Swap add and remove", () => updateState({ isRemoving: !state.isRemoving })],
  [[], "Swap for one stroke", null, "Alt"],
  [["[", "]"], "Brush size", resizeBrush, "[  ]"],
]);
bindShortcuts("View", isImageOpen, [
  [["+", "="], "Zoom in", zoomIn],
  [["-"], "Zoom out", zoomOut],
  [["F", "0"], "Fit", () => fitImage()],
  [[], "Pan, while held", null, "Space"],
  [["O"], "Hide the overlay, while held", () => updateState({ isOverlayHidden: true })],
]);
