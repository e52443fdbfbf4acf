// The tools. `onPress(event, isRemoving)` starts a gesture. `hasMode`, `hasMethod` and `hasSize` enable toolbar options.

import { selectInstance, state, submitGesture } from "../state.js";
import { getImagePoint, getVisibleBox, panBy } from "../viewport.js";
import { startBox } from "./box.js";
import { startLine } from "./line.js";
import { scissors } from "./scissors.js";

function startBrush(event, isRemoving) {
  const submitLine = (points, radius) => submitGesture({ kind: "brush", points, radius }, isRemoving);
  return startLine(event, { width: state.brushSize, minStep: 0, isRemoving }, submitLine);
}

function startPan(event) {
  let lastEvent = event;
  return {
    onMove(moveEvent) {
      panBy(moveEvent.clientX - lastEvent.clientX, moveEvent.clientY - lastEvent.clientY);
      lastEvent = moveEvent;
    },
  };
}

export const TOOLS = {
  select: {
    name: "Select",
    key: "V",
    cursor: "default",
    hint: "Click an object to select it, with Shift to select more. M merges them into one.",
    onPress: (event) => selectInstance(state.session.getInstanceId(getImagePoint(event)), event.shiftKey),
  },
  stroke: {
    name: "Smart stroke",
    key: "S",
    cursor: "crosshair",
    hint: "Draw or click on a region to add it. With the right button or Alt, to remove it.",
    hasMode: true,
    hasMethod: true,
    onPress(event, isRemoving) {
      const submitLine = (points, radius) =>
        submitGesture({ kind: "stroke", points, radius, method: state.method, view: getVisibleBox() }, isRemoving);
      return startLine(event, { width: 4, minStep: 3, isRemoving }, submitLine);
    },
  },
  box: {
    name: "Box",
    key: "R",
    cursor: "crosshair",
    hint: "Drag a box around one object. Removing clears the whole box.",
    hasMode: true,
    hasMethod: true,
    onPress: startBox,
  },
  scissors: {
    name: "Scissors",
    key: "C",
    cursor: "crosshair",
    hint: "Click along an edge. Enter or the first point closes the contour; Backspace removes a point.",
    hasMode: true,
    ...scissors,
  },
  brush: {
    name: "Brush",
    key: "B",
    cursor: "none",
    hint: "Paints exactly what it covers. [ and ] change its size.",
    hasMode: true,
    hasSize: true,
    onPress: startBrush,
  },
  eraser: {
    name: "Eraser",
    key: "E",
    cursor: "none",
    hint: "Erases exactly what it covers. [ and ] change its size.",
    hasSize: true,
    onPress: (event) => startBrush(event, true),
  },
  split: {
    name: "Split",
    key: "K",
    cursor: "crosshair",
    hint: "Draw a line across an object, or click a disconnected component of it.",
    onPress(event) {
      const { session } = state;
      const submitLine = (points) => session.applyEdit(() => ({ kind: "split", points }));
      return startLine(event, { width: 2, minStep: 3, isRemoving: true }, submitLine);
    },
  },
  pan: {
    name: "Pan",
    key: "H",
    cursor: "grab",
    hint: "Drag to move, scroll to zoom. Space or the middle button pans with any tool.",
    onPress: startPan,
  },
};
