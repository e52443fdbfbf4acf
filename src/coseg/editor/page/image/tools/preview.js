// Stroke previews: the SVG shapes that show a gesture until the server has responded.

import { $, createSvgElement } from "../../dom.js";
import { getClass } from "../../project.js";
import { state } from "../state.js";

export function createStrokePreview(tag, attributes, isRemoving) {
  const stroke = isRemoving ? "#ffffff" : getClass(state.session.image.group, state.classId).color;
  return $("ink").appendChild(createSvgElement(tag, { stroke, ...attributes }));
}

export function removePreviewsAfter(promise, ...previews) {
  for (const preview of previews) preview.classList.add("pending");
  promise.finally(() => previews.forEach((preview) => preview.remove()));
}
