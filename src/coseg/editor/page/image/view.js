// Opening an image, and showing its state in the bar above it.

import { getImageUrl, getThumbnailUrl } from "../api.js";
import { $ } from "../dom.js";
import { addListener } from "../events.js";
import { STATE_LABELS } from "../project.js";
import { getSaveError, hasUnsavedWork, openSession } from "./session.js";
import "./toolbar.js";
import "./panel.js";
import { schedulePrecompute } from "./canvas.js";
import { selectInitialClass, state, updateState } from "./state.js";
import { fitImage } from "./viewport.js";

const [imageElement, errorElement] = [$("picture"), $("trouble")];
let [images, index] = [[], 0];

export async function showImage(imageList, imageIndex) {
  [images, index] = [imageList, imageIndex];
  const session = openSession(images[index]);
  updateState({ session, selectedIds: new Set(), newInstance: null, isRemoving: false });
  fitImage(session.image.size);
  errorElement.hidden = true;
  imageElement.removeAttribute("src"); // Otherwise the previous image stays visible until this one has loaded.
  imageElement.style.backgroundImage = `url("${getThumbnailUrl(session.image)}")`;
  imageElement.src = getImageUrl(session.image);
  try {
    await session.loadInstances();
    if (session === state.session) selectInitialClass();
    schedulePrecompute(0);
  } catch (error) {
    if (session === state.session) Object.assign(errorElement, { hidden: false, textContent: error.message });
  }
}

export async function closeImage() {
  const { session } = state;
  updateState({ session: null });
  await session?.saveEdits();
}

function getSaveStatus({ editError }) {
  const saveError = getSaveError();
  if (saveError) return { className: "failed", textContent: "Not saved", title: saveError.message };
  if (hasUnsavedWork()) return { className: "", textContent: "Saving…", title: "" };
  if (editError) return { className: "failed", textContent: "Edit failed", title: editError.message };
  return { className: "done", textContent: "Saved", title: "" };
}

function renderImageBar() {
  const { session } = state;
  if (!session) return;
  const { reviewState } = session;
  const status = getSaveStatus(session);
  Object.assign($("saved"), status, { hidden: status.className === "done" && reviewState === "automatic" });
  Object.assign($("photo-state"), { className: `badge ${reviewState}`, textContent: STATE_LABELS[reviewState] });
  $("photo-name").textContent = session.image.name;
  $("place").textContent = `${index + 1} / ${images.length}`;
  $("previous").disabled = index === 0;
  $("next").disabled = index === images.length - 1;
  $("undo").disabled = !session.canUndo && !session.hasPendingChanges;
  $("redo").disabled = !session.canRedo && !session.hasPendingChanges;
  $("reopen").hidden = reviewState !== "accepted";
  $("reset").hidden = reviewState !== "edited";
}

addListener("session state queue", renderImageBar);
// The server reloads an image's undo steps after the project's version has changed, and "history" follows that.
addListener("project history", () => state.session?.versionTag && state.session.loadInstances());
imageElement.onload = () => {
  imageElement.style.backgroundImage = "";
  if (images[index + 1]) new Image().src = getImageUrl(images[index + 1]); // Prefetch.
};
