// The export dialog.

import { createField, showDialog } from "./dialogs.js";
import { createElement, createLabel, createSwatch } from "./dom.js";
import { project } from "./project.js";

const FORMAT_LABELS = {
  coco: "COCO JSON",
  yolo: "YOLO segmentation",
  "yolo-boxes": "YOLO boxes",
  labelme: "LabelMe",
  voc: "Pascal VOC, for CVAT",
  colmap: "COLMAP masks",
  nerfstudio: "Nerfstudio masks",
  cutout: "Cutouts on transparent PNGs",
  binary: "Binary masks",
  csv: "Table of objects (CSV)",
};

function createCheckbox(...content) {
  const input = createElement("input", { type: "checkbox" });
  return { input, label: createElement("label", {}, input, ...content) };
}

/** An id selects the class with that id in every group. */
function createClassCheckboxes() {
  const classesById = Map.groupBy(project.groups.flatMap((group) => group.classes), ({ id }) => id);
  return [...classesById].map(([id, classes]) => {
    const names = [...new Set(classes.map(({ name }) => name))];
    return { id, ...createCheckbox(createSwatch(classes[0].colour), createLabel(names.join(", "))) };
  });
}

const createWarning = (text) => createElement("p", { className: "warning", role: "status" }, text);

function describeChangedClasses(names) {
  const list = names.map((name) => `“${name}”`).join(", ");
  return `Merged, deleted or renamed since the last export: ${list}. Check the classes.`;
}

/** `saved` is the response of `export/options`. Resolves to the body of the export request, or to undefined. */
export async function showExportDialog(saved) {
  const options = project.formats.map(({ name }) => new Option(FORMAT_LABELS[name] ?? name, name, false, name === saved.last_format));
  const formatSelect = createElement("select", {}, ...options);
  const classCheckboxes = createClassCheckboxes();
  const acceptedOnly = createCheckbox("Accepted photos only");
  const perInstance = createCheckbox("A cropped file for each object");
  const classWarning = createWarning();
  const reviewWarning = createWarning(
    "The last export in this format had accepted photos only. This one replaces it, and includes unreviewed images.",
  );
  const getClassIds = () => classCheckboxes.filter(({ input }) => input.checked).map(({ id }) => id);
  // The user's choices in this dialog, which persist when the format changes.
  let chosenClassIds = null;
  let choseAcceptedOnly = false;

  function validateForm() {
    classCheckboxes[0]?.input.setCustomValidity(getClassIds().length ? "" : "Select a class.");
    reviewWarning.hidden = acceptedOnly.input.checked || !saved.formats[formatSelect.value]?.accepted_only;
  }

  function loadFormatOptions() {
    const previous = saved.formats[formatSelect.value];
    const defaults = project.formats[formatSelect.selectedIndex].one_subject ? classCheckboxes.slice(0, 1) : classCheckboxes;
    const classIds = chosenClassIds ?? previous?.class_ids ?? defaults.map(({ id }) => id);
    for (const { id, input } of classCheckboxes) input.checked = classIds.includes(id);
    classWarning.hidden = !previous?.changed_classes.length;
    classWarning.textContent = describeChangedClasses(previous?.changed_classes ?? []);
    perInstance.label.hidden = formatSelect.value !== "cutout";
    acceptedOnly.input.checked = choseAcceptedOnly || (previous?.accepted_only ?? acceptedOnly.input.checked);
    validateForm();
  }

  const legend = createElement("legend", {}, "Classes");
  const classList = createElement("fieldset", {}, legend, ...classCheckboxes.map(({ label }) => label));
  classList.onchange = () => {
    chosenClassIds = getClassIds();
    validateForm();
  };
  acceptedOnly.input.onchange = () => {
    choseAcceptedOnly = acceptedOnly.input.checked;
    validateForm();
  };
  formatSelect.onchange = loadFormatOptions;
  perInstance.input.checked = saved.formats.cutout?.per_instance ?? false;
  loadFormatOptions();
  const content = [
    createField("Format", formatSelect),
    classCheckboxes.length > 1 && classList,
    classWarning,
    perInstance.label,
    acceptedOnly.label,
    reviewWarning,
    createElement("p", { className: "muted" }, "It replaces the last export of this format in the project's exports directory."),
  ];
  if (!(await showDialog("Export", content, [{ value: "export", text: "Export", className: "primary" }]))) return;
  return {
    format: formatSelect.value,
    classes: getClassIds(),
    accepted_only: acceptedOnly.input.checked,
    per_instance: !perInstance.label.hidden && perInstance.input.checked,
    replace_accepted_only: !reviewWarning.hidden,
  };
}
