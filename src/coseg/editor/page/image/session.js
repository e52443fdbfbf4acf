// The page's copy of one image's instances. Changes go through the action queue, so each builds on the previous one.

import { ActionError, getJson, postJson } from "../api.js";
import { showError } from "../dialogs.js";
import { emitEvent } from "../events.js";
import { enqueueAction, enqueueRead, hasPendingActions } from "../queue.js";

/** Saving competes for the CPU with rendering the new mask, so it starts after this delay. */
const SAVE_DELAY_MS = 40;
const SAVE_RETRY_MS = 2000;
const HTTP_CONFLICT = 409;

/** By image id. A session stays here after its image is closed, until its changes are saved. */
const unsavedSessions = new Map();

export const hasUnsavedWork = () => hasPendingActions() || unsavedSessions.size > 0;
export const getSaveError = () => [...unsavedSessions.values()].find((session) => session.saveError)?.saveError;

export function openSession(image) {
  const session = unsavedSessions.get(image.id);
  return session?.image.hash === image.hash ? session : new EditSession(image);
}

class EditSession {
  instances = [];
  /** Identifies the mask's state to the server, as `stamp`. Empty until the first load. */
  versionTag = "";
  isSaved = true;
  saveError = null;
  /** The error of a failed edit, until the user makes another change after it was shown. */
  editError = null;
  /** The `editError` for which an accept has been refused. The next accept overrides it. */
  #acknowledgedError = null;
  #pendingCount = 0;
  /** How often the mask was replaced by a change from outside this session. */
  #externalChangeCount = 0;

  constructor(image) {
    this.image = image;
    this.reviewState = image.state;
    [this.width, this.height] = image.size;
    this.instanceMap = new Uint16Array(this.width * this.height);
  }

  get hasPendingChanges() {
    return this.#pendingCount > 0;
  }

  getInstanceId([x, y]) {
    return x >= 0 && y >= 0 && x < this.width && y < this.height ? this.instanceMap[y * this.width + x] : 0;
  }

  postRequest(route, body) {
    return postJson(`photos/${this.image.id}/${route}`, body);
  }

  /** The first load bypasses the queue, because no change is possible without a version tag. */
  loadInstances() {
    return this.versionTag ? enqueueRead(() => this.#fetchInstances()) : this.#fetchInstances();
  }

  /** `getAction` is called when the edit starts, and may be async. `onApplied` receives the target instance's id. */
  applyEdit(getAction, onApplied) {
    return this.#enqueueEdit(async () => {
      const response = await this.#sendChange("edit", { action: await getAction() });
      if (response.patch) onApplied?.(response.target);
    });
  }

  /** `direction` is "undo" or "redo". Behind an edit that fails it is cancelled, or it would act on another edit. */
  stepHistory(direction) {
    const knownError = this.editError;
    return this.applyEdit(() => {
      if (!this.editError || this.editError === knownError) return { kind: direction };
      const message = `The ${direction} was cancelled because an earlier edit failed: ${this.editError.message}`;
      throw new ActionError(message, { cause: this.editError });
    });
  }

  /** `decision` is "reopen" or "reset". */
  setReviewState(decision, onApplied) {
    return this.#enqueueEdit(async () => {
      await this.#sendChange("verdict", { verdict: decision });
      onApplied();
    });
  }

  /** After a failed edit this is refused, unless the user had already seen such a refusal when calling it. */
  acceptImage(onAccepted) {
    const acknowledgedError = this.#acknowledgedError;
    return this.#enqueueChange(async (assertCurrent) => {
      if (this.editError && this.editError !== acknowledgedError) {
        this.#acknowledgedError = this.editError;
        const cause = `“${this.image.name}” was not accepted because an edit failed: ${this.editError.message}`;
        throw new ActionError(`${cause} Repeat the edit, or accept again to continue without it.`);
      }
      assertCurrent();
      await this.#sendChange("verdict", { verdict: "accept" });
      onAccepted();
    });
  }

  /** Resolves when the server has saved every edit so far, or has failed to. Not queued: no stroke waits for it. */
  async saveEdits() {
    const { versionTag } = this;
    if (this.isSaved) return;
    try {
      const response = await this.postRequest("save", { stamp: versionTag });
      this.saveError = null;
      if (versionTag !== this.versionTag || this.hasPendingChanges) return;
      if (response.stamp) Object.assign(this, { versionTag: response.stamp, reviewState: response.state, isSaved: true });
      else {
        showError("This image was changed elsewhere. Check that it includes your last edit.");
        await this.loadInstances();
      }
    } catch (error) {
      if (!this.saveError) showError(`Not saved: ${error.message}`);
      this.saveError = error;
      setTimeout(() => this.saveEdits(), SAVE_RETRY_MS);
    } finally {
      this.#publishState();
    }
  }

  #enqueueEdit(sendEdit) {
    return this.#enqueueChange(async (assertCurrent) => {
      try {
        assertCurrent();
        await sendEdit();
      } catch (error) {
        this.editError = error.cause ?? error;
        throw error;
      }
    });
  }

  /** `applyChange` receives a function that throws if the mask is no longer the one on which the user acted. */
  async #enqueueChange(applyChange) {
    const [knownError, knownChangeCount] = [this.editError, this.#externalChangeCount];
    const assertCurrent = () => {
      if (this.#externalChangeCount === knownChangeCount) return;
      throw new ActionError(`“${this.image.name}” was changed elsewhere, so your last action was not applied.`);
    };
    this.#pendingCount++;
    this.#publishState();
    await enqueueAction(async () => {
      await applyChange(assertCurrent);
      if (this.editError === knownError) this.editError = null;
    });
    this.#pendingCount--;
    this.#publishState();
    if (!this.hasPendingChanges) setTimeout(() => this.saveEdits(), SAVE_DELAY_MS);
  }

  async #sendChange(route, body) {
    try {
      const response = await this.postRequest(route, { stamp: this.versionTag, ...body });
      this.#applyResponse(response);
      return response;
    } catch (error) {
      if (error.status === HTTP_CONFLICT) await this.#fetchInstances();
      throw error;
    }
  }

  /** The response has a patch only if the server's mask differs. */
  async #fetchInstances() {
    const response = await getJson(`photos/${this.image.id}/objects?stamp=${this.versionTag}`);
    const wasSaved = this.isSaved;
    if (response.patch) this.#externalChangeCount++;
    this.#applyResponse(response);
    if (wasSaved && !this.isSaved) this.saveEdits();
  }

  #applyResponse({ hash, patch, objects: instances, stamp, saved, state, can_undo: canUndo, can_redo: canRedo }) {
    if (hash !== this.image.hash) return location.reload(); // A run has recorded another file under this name.
    const oldClassIds = new Map(this.instances.map(({ id, class_id }) => [id, class_id]));
    const hasClassChange = instances.some(({ id, class_id }) => (oldClassIds.get(id) ?? class_id) !== class_id);
    Object.assign(this, { instances, versionTag: stamp, isSaved: saved, reviewState: state, canUndo, canRedo });
    if (patch) this.#decodePatch(patch);
    this.#publishState();
    if (patch) emitEvent("mask", { session: this, box: hasClassChange ? undefined : patch.box });
  }

  /** A patch is run-length encoded, and no run crosses the end of a row. */
  #decodePatch({ box: [left, top, width], ids, lengths }) {
    let [column, rowStart] = [0, top * this.width + left];
    lengths.forEach((length, index) => {
      this.instanceMap.fill(ids[index], rowStart + column, rowStart + column + length);
      column += length;
      if (column === width) [column, rowStart] = [0, rowStart + this.width];
    });
  }

  #publishState() {
    if (!this.isSaved || this.hasPendingChanges) unsavedSessions.set(this.image.id, this);
    else if (unsavedSessions.get(this.image.id) === this) unsavedSessions.delete(this.image.id);
    if (this.isSaved) this.saveError = null;
    emitEvent("session");
  }
}

addEventListener("beforeunload", (event) => {
  if (hasUnsavedWork()) event.preventDefault();
});
