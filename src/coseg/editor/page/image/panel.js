// The side panel: the classes to draw with, and the image's instances.

import { addClass, createClassRows } from "../classes.js";
import { $, createElement, createLabel, createRow, createSmallText, createSwatch } from "../dom.js";
import { addListener } from "../events.js";
import { getClass, project } from "../project.js";
import { bindShortcuts } from "../shortcuts.js";
import { cancelGesture } from "./canvas.js";
import { isImageOpen, selectInstance, state, updateState } from "./state.js";
import { TOOLS } from "./tools/tools.js";

const CLASS_KEYS = [..."123456789"];

const getClasses = () => project.groups[state.session.image.group].classes;
const getClassIdForKey = (key) => getClasses()[key.at(-1) - 1]?.id;
let renderedKey;

function setActiveClass(classId) {
  if (classId) updateState({ classId, selectedIds: new Set(), isRemoving: false, newInstance: state.newInstance && { id: null } });
}

function toggleNewInstance() {
  const tool = TOOLS[state.tool].hasMode ? state.tool : "stroke";
  updateState({ newInstance: state.newInstance ? null : { id: null }, selectedIds: new Set(), isRemoving: false, tool });
}

function editSelection(action) {
  const instanceIds = [...state.selectedIds];
  if (instanceIds.length) return state.session.applyEdit(() => ({ ...action, objects: instanceIds }));
}

const mergeSelection = () => editSelection({ kind: "merge" });
const selectAll = () => updateState({ selectedIds: new Set(state.session.instances.map(({ id }) => id)) });

/** The selection is cleared immediately, so that a gesture queued behind this does not target a deleted instance. */
function deleteSelection() {
  editSelection({ kind: "delete" });
  updateState({ selectedIds: new Set() });
}

function setSelectionClass(classId) {
  if (!classId) return;
  editSelection({ kind: "reclass", class_id: classId });
  updateState({ classId });
}

async function addActiveClass() {
  const { group } = state.session.image;
  const classId = await addClass(group);
  if (state.session?.image.group === group) setActiveClass(classId);
}

function createInstanceRow({ id, class_id, area }) {
  const { name, color } = getClass(state.session.image.group, class_id);
  const percent = (100 * area) / state.session.instanceMap.length;
  const children = [createSwatch(color), createLabel(`${name} #${id}`), createSmallText(percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`)];
  return createRow(state.selectedIds.has(id), (event) => selectInstance(id, event.shiftKey), children);
}

function renderPanel() {
  const { session, selectedIds } = state;
  if (!session) return;
  const selection = session.instances.filter(({ id }) => selectedIds.has(id));
  if (selection.length < selectedIds.size) return updateState({ selectedIds: new Set(selection.map(({ id }) => id)) });
  const classes = getClasses();
  const classId = (classes.find(({ id }) => id === state.classId) ?? classes[0])?.id;
  if (classId !== state.classId) return updateState({ classId });

  // Rows are rebuilt only on a change, because rebuilding one between a press and its release loses the click.
  const isNewInstance = Boolean(state.newInstance);
  const key = JSON.stringify([classes.map(({ id, name }) => [id, name]), session.instances, selection, classId, isNewInstance]);
  if (key === renderedKey) return;
  renderedKey = key;
  const createKeyLabel = (_, index) => CLASS_KEYS[index] && createElement("kbd", {}, CLASS_KEYS[index]);
  $("photo-classes").replaceChildren(...createClassRows(session.image.group, classId, setActiveClass, createKeyLabel));
  $("objects").replaceChildren(...session.instances.map(createInstanceRow));
  $("no-objects").hidden = session.instances.length > 0;
  $("new-object").ariaPressed = isNewInstance;
  $("selection").hidden = !selection.length;
  $("merge").disabled = selection.length < 2;
  $("reclass").replaceChildren(...classes.map(({ id, name }) => new Option(name, id)));
  $("reclass").value = new Set(selection.map(({ class_id }) => class_id)).size === 1 ? selection[0].class_id : "";
}

addListener("state session project", renderPanel);
$("new-object").onclick = toggleNewInstance;
$("merge").onclick = mergeSelection;
$("delete").onclick = deleteSelection;
$("reclass").onchange = (event) => setSelectionClass(Number(event.target.value));
$("photo").querySelector(".add-class").onclick = addActiveClass;

bindShortcuts("Objects", isImageOpen, [
  [CLASS_KEYS, "Draw with a class", (key) => setActiveClass(getClassIdForKey(key)), "1…9"],
  [["N"], "Start a new object", toggleNewInstance],
  [CLASS_KEYS.map((key) => `Shift+${key}`), "Set the selection's class", (key) => setSelectionClass(getClassIdForKey(key)), "Shift+1…9"],
  [["M"], "Merge the selection", mergeSelection],
  [["Delete", "Backspace"], "Delete the selection", () => TOOLS.scissors.removeLastAnchor() || deleteSelection()],
  [["Ctrl+A"], "Select all", selectAll],
  [["Escape"], "Cancel, or select none", () => cancelGesture() || selectInstance(0), "Esc"],
]);
