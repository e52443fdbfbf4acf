// Keyboard shortcuts. The help dialog is generated from the same table that dispatches keys.

import { showDialog } from "./dialogs.js";
import { $, createElement } from "./dom.js";

const sections = [];

/** Each shortcut is [keys, description, handler, key label for the help]. "Ctrl" also matches ⌘. */
export function bindShortcuts(title, isActive, shortcuts) {
  sections.push({ title, isActive, shortcuts });
}

function getKeyName(event) {
  const digit = /^Digit(\d)$/.exec(event.code)?.[1];
  const isBoundSymbol = /[-+=?[\]]/.test(event.key);
  const typedKey = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  const key = digit && !isBoundSymbol ? digit : typedKey;
  // Shift is ignored for symbols, because keyboard layouts differ in which of them need it.
  const hasShift = event.shiftKey && /^\w+$/.test(key);
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  return `${hasControl ? "Ctrl+" : ""}${hasShift ? "Shift+" : ""}${key}`;
}

export function isHandledByControl(event) {
  const activatesControl = ["Enter", " "].includes(event.key) && event.target.matches("button, a");
  return activatesControl || event.target.matches("input, select") || document.querySelector("dialog[open]");
}

function showHelp() {
  const columns = sections.map(({ title, shortcuts }) => {
    const items = shortcuts.flatMap(([keys, description, , keyLabel = keys[0]]) => [
      createElement("dd", {}, description),
      createElement("dt", {}, createElement("kbd", {}, keyLabel)),
    ]);
    return createElement("section", {}, createElement("h2", {}, title), createElement("dl", {}, ...items));
  });
  showDialog("Keyboard shortcuts", [createElement("div", { className: "shortcuts" }, ...columns)]);
}

addEventListener("keydown", (event) => {
  if (isHandledByControl(event)) return;
  const keyName = getKeyName(event);
  if (keyName === "?") return showHelp();
  const shortcuts = sections.filter(({ isActive }) => isActive()).flatMap((section) => section.shortcuts);
  const [, , handler] = shortcuts.find(([keys]) => keys.includes(keyName)) ?? [];
  if (!handler) return;
  event.preventDefault();
  handler(keyName, event);
});

// A control loses the focus after use with the pointer, so that it does not capture the shortcuts.
addEventListener("click", (event) => {
  if (event.detail && !event.target.closest("dialog")) event.target.closest("button, a, [type=range]")?.blur();
});
addEventListener("change", (event) => {
  if (event.target.matches("main select")) event.target.blur();
});

$("help").onclick = showHelp;
