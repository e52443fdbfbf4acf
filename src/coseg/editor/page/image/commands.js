// The commands on the open image: accept, discard, undo, redo, previous and next.

import { confirmAction, showToast } from "../dialogs.js";
import { $ } from "../dom.js";
import { navigateBy, showAdjacentImage, showGalleryView } from "../navigation.js";
import { refreshProject } from "../project.js";
import { bindShortcuts } from "../shortcuts.js";
import { isImageOpen, state } from "./state.js";
import { TOOLS } from "./tools/tools.js";

/** With an open scissors contour this closes it instead, so that the image is not accepted without it. */
function acceptImage() {
  const { session } = state;
  if (!session.versionTag || TOOLS.scissors.closeContour()) return;
  session.acceptImage(() => {
    refreshProject();
    if (session !== state.session || showAdjacentImage(1)) return;
    showGalleryView();
    showToast("That was the last image of this list.");
  });
}

async function discardEdits() {
  const { session } = state; // A queued navigation may open another image behind the dialog.
  const message = `“${session.image.name}” reverts to its automatic mask. This cannot be undone.`;
  if (await confirmAction("Discard your edits?", message, "Discard")) await session.setReviewState("reset", refreshProject);
}

const undoEdit = () => TOOLS.scissors.removeLastAnchor() || (state.session.versionTag && state.session.stepHistory("undo"));
const redoEdit = () => state.session.versionTag && state.session.stepHistory("redo");

$("undo").onclick = undoEdit;
$("redo").onclick = redoEdit;
$("previous").onclick = () => navigateBy(-1);
$("next").onclick = () => navigateBy(1);
$("accept").onclick = acceptImage;
$("reopen").onclick = () => state.session.setReviewState("reopen", refreshProject);
$("reset").onclick = discardEdits;

bindShortcuts("Image", isImageOpen, [
  [["Enter"], "Accept and next", (_, event) => event.repeat || acceptImage()],
  [["ArrowLeft", "ArrowRight"], "Previous, next", (key) => navigateBy(key === "ArrowLeft" ? -1 : 1), "←  →"],
  [["Ctrl+Z"], "Undo", undoEdit],
  [["Ctrl+Shift+Z", "Ctrl+Y"], "Redo", redoEdit],
]);
