// The image view's UI state: the open session, the tool, its options and the selection.

import { ActionError } from "../api.js";
import { emitEvent } from "../events.js";

export const state = {
  session: null,
  tool: "stroke",
  isRemoving: false,
  method: "auto",
  /** The brush's diameter in screen pixels. */
  brushSize: 24,
  opacity: 0.35,
  isOverlayHidden: false,
  classId: null,
  selectedIds: new Set(),
  /** Set if the next gesture starts an instance, even where it touches another. Queued gestures share its `id`. */
  newInstance: null,
};

export const isImageOpen = () => Boolean(state.session);
export const getTargetId = () => (state.selectedIds.size === 1 ? [...state.selectedIds][0] : null);

export function updateState(changes) {
  Object.assign(state, changes);
  emitEvent("state", changes);
}

/** With `isExtending` this toggles the instance in the selection. Id 0 selects nothing. */
export function selectInstance(instanceId, isExtending = false) {
  const selectedIds = new Set(isExtending ? state.selectedIds : []);
  if (instanceId && !selectedIds.delete(instanceId)) selectedIds.add(instanceId);
  const classId = state.session.instances.find(({ id }) => id === instanceId)?.class_id ?? state.classId;
  updateState({ selectedIds, classId, newInstance: null });
}

/** If the image has no instance of the active class, switch to the class of its largest instance. */
export function selectInitialClass() {
  const { instances } = state.session;
  if (!instances.length || instances.some(({ class_id }) => class_id === state.classId)) return;
  updateState({ classId: instances.reduce((largest, next) => (next.area > largest.area ? next : largest)).class_id });
}

/**
 * Enqueue an edit that adds or removes pixels, with the image, class and selection at the time of the call.
 * `geometry` is the rest of the action, or a function that resolves to it.
 */
export function submitGesture(geometry, isRemoving) {
  const { session, classId, newInstance } = state;
  const targetId = getTargetId();
  const getAction = async () => {
    const action = typeof geometry === "function" ? await geometry() : geometry;
    if (isRemoving) return { ...action, class_id: 0 };
    if (!classId) throw new ActionError("Add a class first, with the + beside Classes.");
    if (!newInstance) return { ...action, class_id: classId, target: targetId };
    const isCreated = session.instances.some(({ id }) => id === newInstance.id);
    return { ...action, class_id: classId, target: isCreated ? newInstance.id : null, new: !isCreated };
  };
  return session.applyEdit(getAction, (instanceId) => {
    if (!instanceId || !newInstance) return;
    newInstance.id = instanceId;
    if (newInstance === state.newInstance) selectInstance(instanceId);
  });
}
