// Live-wire scissors: between anchors, the contour follows the image's edges.

import { showError, showToast } from "../../dialogs.js";
import { setAttributes } from "../../dom.js";
import { state, submitGesture } from "../state.js";
import { clampToImage, getImagePoint, viewport } from "../viewport.js";
import { createStrokePreview, removePreviewsAfter } from "./preview.js";

/** In screen pixels. A click this close to the first or the last anchor closes the contour. */
const CLOSE_RADIUS = 9;
const MIN_ANCHOR_COUNT = 3;

class ScissorsContour {
  anchors = [];
  /** A promise of the path to each anchor but the first. */
  #segments = [];
  #pointer = null;
  #isRequestPending = false;

  constructor(firstAnchor, isRemoving) {
    this.session = state.session;
    this.isRemoving = isRemoving;
    this.anchors.push(firstAnchor);
    this.previews = ["contour", "contour live", "anchors"].map((name) => createStrokePreview("path", { class: name }, isRemoving));
    [this.fixedPreview, this.livePreview, this.anchorPreview] = this.previews;
    this.#renderPreviews();
  }

  isClosedBy([x, y]) {
    const isNear = ([anchorX, anchorY]) => Math.hypot(x - anchorX, y - anchorY) * viewport.scale < CLOSE_RADIUS;
    return this.anchors.length >= MIN_ANCHOR_COUNT && (isNear(this.anchors[0]) || isNear(this.anchors.at(-1)));
  }

  addAnchor(point) {
    this.#segments.push(this.#fetchPath(point));
    this.anchors.push(point);
    this.#renderPreviews();
  }

  removeLastAnchor() {
    this.anchors.pop();
    this.#segments.pop();
    this.#renderPreviews();
  }

  /** Sends one request at a time, always for the pointer's latest position. */
  async trackPointer(point) {
    this.#pointer = point;
    if (this.#isRequestPending) return;
    this.#isRequestPending = true;
    try {
      for (let requested; requested !== this.#pointer; ) {
        requested = this.#pointer;
        setAttributes(this.livePreview, { d: `M${(await this.#fetchPath(requested)).join(" ")}` });
      }
    } finally {
      this.#isRequestPending = false;
    }
  }

  /** The edit is enqueued immediately, and waits in the queue for the paths that are still being computed. */
  submitEdit() {
    this.addAnchor(this.anchors[0]);
    return submitGesture(async () => ({ kind: "outline", points: (await Promise.all(this.#segments)).flat() }), this.isRemoving);
  }

  #fetchPath(point) {
    const pyramidLevel = Math.max(0, Math.floor(-Math.log2(viewport.scale)));
    return this.session.postRequest("wire", { anchor: this.anchors.at(-1), point, halvings: pyramidLevel });
  }

  async #renderPreviews() {
    setAttributes(this.livePreview, { d: "" });
    setAttributes(this.anchorPreview, { d: this.anchors.map((anchor) => `M${anchor}h0.001`).join("") });
    const paths = await Promise.all(this.#segments).catch((error) => showError(error.message));
    if (paths?.length !== this.#segments.length) return;
    setAttributes(this.fixedPreview, { d: `M${[this.anchors[0], ...paths.flat()].join(" ")}` });
  }
}

let contour = null;

/** `closeContour`, `removeLastAnchor` and `discardContour` return whether a contour was open. */
export const scissors = {
  onPress(event, isRemoving) {
    const point = clampToImage(getImagePoint(event));
    if (!contour) contour = new ScissorsContour(point, isRemoving);
    else if (contour.isClosedBy(point)) scissors.closeContour();
    else contour.addAnchor(point);
  },
  onHover: (event) => contour?.trackPointer(clampToImage(getImagePoint(event))),
  closeContour() {
    if (!contour) return false;
    if (contour.anchors.length < MIN_ANCHOR_COUNT) {
      showToast(`A contour needs at least ${MIN_ANCHOR_COUNT} points. Add more, or press Esc to cancel it.`);
      return true;
    }
    removePreviewsAfter(contour.submitEdit(), ...contour.previews);
    contour = null;
    return true;
  },
  removeLastAnchor() {
    if (!(contour?.anchors.length > 1)) return scissors.discardContour();
    contour.removeLastAnchor();
    return true;
  },
  discardContour() {
    if (!contour) return false;
    for (const preview of contour.previews) preview.remove();
    contour = null;
    return true;
  },
};
