// The bar above both views: review progress, "Apply to the rest", the project's history, and exports.

import { getJson, postJson } from "./api.js";
import { showDialog, showError, showToast } from "./dialogs.js";
import { $, createElement, formatCount, setMeterValue } from "./dom.js";
import { addListener, emitEvent } from "./events.js";
import { showExportDialog } from "./export.js";
import { project, refreshProject } from "./project.js";
import { enqueueDependent } from "./queue.js";

const JOB_LABELS = { apply: "Learning from your corrections", undo: "Undoing", export: "Exporting" };
const MAX_LISTED_STEPS = 10;

/** Undefined until the first poll. */
let reportedJobId;

async function postAndRefresh(path, body) {
  await postJson(path, body);
  await refreshProject();
}

const enqueueJob = (name, path, body) => enqueueDependent(name, () => postAndRefresh(path, body));

export const applyCorrections = () => enqueueJob("Apply", "apply");

async function exportProject() {
  const savedOptions = await enqueueDependent("Export", () => getJson("export/options"));
  if (!savedOptions || document.querySelector("dialog[open]")) return;
  const request = await showExportDialog(savedOptions);
  if (request) await enqueueJob("Export", "export", request);
}

/** The second click of a double click is ignored, because it could undo a second step. */
function undoLatestStep(event) {
  if (event.detail < 2) enqueueJob("Undo", "history/undo", { step_id: project.history.at(-1).id });
}

function renderHistory() {
  const descriptions = project.history.map((step) => step.description).reverse();
  if (!descriptions.length) return;
  const lines = descriptions.slice(0, MAX_LISTED_STEPS).map((description, index) => `${index + 1}. ${description}`);
  if (descriptions.length > lines.length) lines.push(`and ${formatCount(descriptions.length - lines.length, "earlier step")}`);
  $("undo-step").textContent = `Undo ${descriptions[0]}`;
  $("undo-apply").title = ["Steps to undo, latest first:", ...lines].join("\n");
}

function reportJobResult({ kind: name, state, error, count, step, folder: directory, notes }) {
  if (state === "failed") return showError(error);
  if (state === "cancelled") return showToast("Cancelled.");
  const imageCount = formatCount(count, "image");
  if (name === "undo") {
    emitEvent("history");
    return showToast(`${step.kind === "apply" ? "" : `Undid ${step.description}. `}Restored ${imageCount}.`);
  }
  if (name === "apply") {
    if (!count) return showToast("No image changed.");
    return showToast(`${imageCount} changed.`, { button: { textContent: "Show them", onclick: () => emitEvent("show-changed") } });
  }
  const items = notes.map((note) => createElement("li", {}, note));
  const list = items.length > 0 && createElement("ul", { className: "notes" }, ...items);
  return showDialog(`Exported ${imageCount}`, [createElement("code", {}, directory), list]);
}

addListener("project", () => {
  const reviewedCount = project.counts.edited + project.counts.accepted;
  const totalCount = reviewedCount + project.counts.automatic;
  document.title = `${project.name} · coseg`;
  $("project-name").textContent = project.name;
  $("review-count").textContent = `${reviewedCount.toLocaleString("en")} of ${totalCount.toLocaleString("en")} reviewed`;
  setMeterValue($("review-meter"), reviewedCount / totalCount);
  renderHistory();
});

addListener("job", () => {
  const { job, counts } = project;
  const isRunning = job?.state === "running";
  const hasCorrections = counts.edited + counts.accepted > 0;
  $("job").hidden = !isRunning;
  $("export").disabled = isRunning;
  $("apply").hidden = !project.can_apply;
  $("apply").disabled = isRunning || !hasCorrections;
  $("apply").title = hasCorrections ? "Learn from the edited and accepted images (Shift+A)" : "Correct or accept an image first";
  $("undo-apply").hidden = isRunning || !project.history.length;
  if (isRunning) {
    $("job-text").textContent = job.stage ? `${job.stage} ${job.done} / ${job.total}` : JOB_LABELS[job.kind];
    setMeterValue($("job-meter"), job.total ? job.done / job.total : 0);
    reportedJobId ??= "";
  } else {
    // A job that ended before this page was opened is not reported.
    if (reportedJobId !== undefined && job && job.id !== reportedJobId) reportJobResult(job);
    reportedJobId = job?.id ?? "";
  }
});

$("apply").onclick = applyCorrections;
$("undo-apply").onclick = undoLatestStep;
$("export").onclick = exportProject;
$("cancel").onclick = () => postAndRefresh("cancel"); // Not queued: it must not wait for a slow stroke.
