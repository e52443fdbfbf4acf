// The action queue. Each user action is enqueued by its event handler, and starts when the previous one has ended.
// An action must not await another action, which would deadlock.

import { ActionError } from "./api.js";
import { showError } from "./dialogs.js";
import { emitEvent } from "./events.js";

let tail = Promise.resolve();
let pendingCount = 0;
let lastError = null;

export const hasPendingActions = () => pendingCount > 0;

function reportFailure(error) {
  showError(error.message);
  if (!(error instanceof ActionError)) reportError(error);
}

/** Order a background read with the actions. It is not pending work, and its failure cancels nothing. */
export function enqueueRead(read) {
  tail = tail.then(read).catch(reportFailure);
  return tail;
}

/** Resolves to the result of `action`, or to undefined after showing its error. */
export function enqueueAction(action) {
  pendingCount++;
  tail = tail.then(async () => {
    try {
      return await action();
    } catch (error) {
      lastError = error.cause ?? error;
      reportFailure(error);
    } finally {
      pendingCount--;
      emitEvent("queue");
    }
  });
  const result = tail;
  emitEvent("queue");
  return result;
}

/** Enqueue an action that assumes the success of those ahead of it. It is cancelled if one of them fails. */
export function enqueueDependent(name, action) {
  const knownError = lastError;
  return enqueueAction(() => {
    if (lastError === knownError) return action();
    throw new ActionError(`${name} was cancelled because an earlier action failed: ${lastError.message}`, { cause: lastError });
  });
}
