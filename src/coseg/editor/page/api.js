// HTTP requests. URLs are relative, because the page's own URL contains the token.

/** An expected failure, which is shown to the user but not logged. `status` is 0 if there was no response. */
export class ActionError extends Error {
  constructor(message, { status, ...options } = {}) {
    super(message, options);
    this.status = status;
  }
}

async function fetchJson(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ActionError("The editor's server does not respond.", { status: 0 });
  });
  if (!response.ok) throw new ActionError(await response.text(), { status: response.status });
  return response.json();
}

export const getJson = (path) => fetchJson(path);

export function postJson(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return fetchJson(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export const getImageUrl = (image) => `api/photos/${image.id}/picture?${image.hash}`;
export const getThumbnailUrl = (image) => `api/photos/${image.id}/thumbnail?${image.hash}-${image.revision}`;
