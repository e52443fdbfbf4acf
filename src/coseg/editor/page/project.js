// The page's copy of the project. It polls the server, and so follows changes by other tabs and programs.

import { getJson } from "./api.js";
import { $ } from "./dom.js";
import { emitEvent } from "./events.js";

const IDLE_POLL_MS = 1500;
const JOB_POLL_MS = 200;
/** No response, or a response from another launch, which rejects this page's token. */
const OFFLINE_STATUSES = [0, 403];

export const STATE_LABELS = { automatic: "To review", edited: "Edited", accepted: "Accepted" };

export const project = { groups: [], images: [], history: [], job: null };

let projectVersion, imagesVersion, pollTimer;
let lastPoll = Promise.resolve();

const serializeGroupNames = ({ groups }) => JSON.stringify(groups.map(({ name }) => name));

export function getClass(group, classId) {
  const objectClass = project.groups[group].classes.find(({ id }) => id === classId);
  return { name: objectClass?.name ?? `class ${classId}`, color: objectClass?.colour ?? "#999999" };
}

/** The list can be long, so it is fetched only when it is about to be shown. */
export async function loadImages() {
  if (imagesVersion === projectVersion) return;
  const requestedVersion = projectVersion;
  project.images = await getJson("photos");
  imagesVersion = requestedVersion;
}

export function refreshProject() {
  lastPoll = lastPoll.then(pollServer);
  return lastPoll;
}

async function pollServer() {
  clearTimeout(pollTimer);
  try {
    const status = await getJson("status");
    if (status.version !== projectVersion) {
      const latest = await getJson("project");
      // Groups are identified by index, so after a run that changed the list the page would act on the wrong group.
      if (project.groups.length && serializeGroupNames(latest) !== serializeGroupNames(project)) return location.reload();
      Object.assign(project, latest);
      projectVersion = status.version;
      emitEvent("project");
    }
    project.job = status.job;
    emitEvent("job");
    $("offline").hidden = true;
  } catch (error) {
    $("offline").hidden = !OFFLINE_STATUSES.includes(error.status);
  }
  if (!document.hidden) pollTimer = setTimeout(refreshProject, project.job?.state === "running" ? JOB_POLL_MS : IDLE_POLL_MS);
}
