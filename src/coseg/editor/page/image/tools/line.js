// The freehand line gesture, shared by the smart stroke, the brush, the eraser and the split tool.

import { setAttributes } from "../../dom.js";
import { getImagePoint, viewport } from "../viewport.js";
import { createStrokePreview, removePreviewsAfter } from "./preview.js";

/** The server's limit, in image pixels. */
const MAX_RADIUS = 5000;

/** `width` and `minStep` are in screen pixels. `submitLine` receives the points and the radius in image pixels. */
export function startLine(event, { width, minStep, isRemoving }, submitLine) {
  const points = [getImagePoint(event)];
  const radius = width / 2 / viewport.scale;
  const preview = createStrokePreview("polyline", { class: "line", "stroke-width": Math.max(1, 2 * radius) }, isRemoving);
  // The first point is repeated, because SVG does not render a polyline with one point.
  const renderPreview = () => setAttributes(preview, { points: [points[0], ...points].join(" ") });
  renderPreview();
  return {
    onMove(moveEvent) {
      const samples = moveEvent.getCoalescedEvents?.() ?? [];
      for (const [x, y] of (samples.length ? samples : [moveEvent]).map(getImagePoint)) {
        const [lastX, lastY] = points.at(-1);
        if (Math.hypot(x - lastX, y - lastY) * viewport.scale > minStep) points.push([x, y]);
      }
      renderPreview();
    },
    onEnd: () => removePreviewsAfter(submitLine(points, Math.min(radius, MAX_RADIUS)), preview),
    onCancel: () => preview.remove(),
  };
}
