// The event bus through which modules announce state changes.

const bus = new EventTarget();

/** `names` is separated by spaces. */
export function addListener(names, listener) {
  for (const name of names.split(" ")) bus.addEventListener(name, (event) => listener(event.detail));
}

export function emitEvent(name, detail) {
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}
