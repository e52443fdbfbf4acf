// The page's entry point.

import { showError } from "./dialogs.js";
import { createIcon } from "./icons.js";
import "./image/commands.js";
import { navigateToGallery, startNavigation } from "./navigation.js";
import { loadImages, refreshProject } from "./project.js";
import { bindShortcuts } from "./shortcuts.js";
import { applyCorrections } from "./topbar.js";

for (const control of document.querySelectorAll("[data-icon]")) control.prepend(createIcon(control.dataset.icon));
bindShortcuts("Project", () => true, [
  [["G"], "Gallery", navigateToGallery],
  [["Shift+A"], "Apply to the rest", applyCorrections],
]);
addEventListener("unhandledrejection", (event) => showError(event.reason.message));

await refreshProject();
await loadImages();
addEventListener("visibilitychange", refreshProject);
startNavigation();
