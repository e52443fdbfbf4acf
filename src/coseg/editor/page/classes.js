// Listing, adding, renaming, merging and deleting classes.

import { postJson } from "./api.js";
import { confirmAction, createField, showDialog } from "./dialogs.js";
import { createElement, createLabel, createRow, createSwatch, formatCount } from "./dom.js";
import { emitEvent } from "./events.js";
import { createIcon } from "./icons.js";
import { project, refreshProject } from "./project.js";
import { enqueueAction } from "./queue.js";

const MAX_NAME_LENGTH = 200;

/** `createDetail(objectClass, index)` returns the element at the end of a row. */
export function createClassRows(group, selectedId, onSelect, createDetail) {
  return project.groups[group].classes.map((objectClass, index) => {
    const { id, name, colour: color } = objectClass;
    const properties = { className: "flat", title: "Rename, merge or delete", onclick: () => editClass(group, objectClass) };
    const children = [createSwatch(color), createLabel(name), createDetail(objectClass, index)];
    return createRow(id === selectedId, () => onSelect(id), children, createElement("button", properties, createIcon("pencil")));
  });
}

/** Resolves to the new class's id, or to undefined. */
export async function addClass(group) {
  const nameInput = createNameInput("");
  const buttons = [{ value: "add", text: "Add", className: "primary" }];
  if (!(await showDialog("Add a class", [createField("Name", nameInput)], buttons))) return;
  return (await enqueueClassChange(`groups/${group}/classes`, { name: nameInput.value.trim() }))?.id;
}

function enqueueClassChange(path, body) {
  return enqueueAction(async () => {
    const response = await postJson(path, body);
    await refreshProject();
    emitEvent("history");
    return response;
  });
}

async function editClass(group, { id, name, photos: imageCount }) {
  const mergeTargets = project.groups[group].classes.filter((target) => target.id !== id);
  const options = mergeTargets.map((target) => new Option(target.name, target.id));
  const targetSelect = createElement("select", {}, new Option("Do not merge", ""), ...options);
  const nameInput = createNameInput(name);
  const choice = await showDialog(
    "Change class",
    [createField("Name", nameInput), options.length > 0 && createField("Merge into", targetSelect)],
    [
      { value: "save", text: "Save", className: "primary" },
      { value: "delete", text: "Delete class…", className: "danger-secondary" },
    ],
  );
  const sendChange = (operation, body) => enqueueClassChange(`groups/${group}/classes/${id}/${operation}`, body);
  const confirmReplacement = (verb, replacement) => {
    const subject = `Its objects in ${formatCount(imageCount, "image")}, including edited images,`;
    return confirmAction(`${verb} “${name}”?`, `${subject} become ${replacement}. The top bar's Undo button reverts this.`, verb);
  };
  if (choice === "delete") {
    if (await confirmReplacement("Delete", "background")) await sendChange("delete");
  } else if (choice && targetSelect.value) {
    const targetName = targetSelect.selectedOptions[0].text;
    if (await confirmReplacement("Merge", `“${targetName}”`)) await sendChange("merge", { into: Number(targetSelect.value) });
  } else if (choice && nameInput.value !== name) {
    await sendChange("rename", { name: nameInput.value.trim() });
  }
}

function createNameInput(value) {
  return createElement("input", { value, required: true, maxLength: MAX_NAME_LENGTH, onfocus: ({ target }) => target.select() });
}
