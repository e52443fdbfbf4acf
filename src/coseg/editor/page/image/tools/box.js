// The box gesture.

import { setAttributes } from "../../dom.js";
import { state, submitGesture } from "../state.js";
import { clampToImage, getImagePoint, viewport } from "../viewport.js";
import { createStrokePreview, removePreviewsAfter } from "./preview.js";

/** In screen pixels. A smaller box is ignored. */
const MIN_BOX_SIDE = 5;

export function startBox(event, isRemoving) {
  const [startX, startY] = clampToImage(getImagePoint(event));
  const preview = createStrokePreview("rect", { class: "contour" }, isRemoving);
  let [x, y, width, height] = [startX, startY, 0, 0];
  return {
    onMove(moveEvent) {
      const [endX, endY] = clampToImage(getImagePoint(moveEvent));
      [x, y] = [Math.min(startX, endX), Math.min(startY, endY)];
      [width, height] = [Math.abs(endX - startX) + 1, Math.abs(endY - startY) + 1];
      setAttributes(preview, { x: x - 0.5, y: y - 0.5, width, height });
    },
    onEnd() {
      if (Math.min(width, height) * viewport.scale < MIN_BOX_SIDE) return preview.remove();
      removePreviewsAfter(submitGesture({ kind: "box", box: [x, y, width, height], method: state.method }, isRemoving), preview);
    },
    onCancel: () => preview.remove(),
  };
}
