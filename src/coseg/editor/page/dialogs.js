// Modal dialogs and toast notifications.

import { $, createElement } from "./dom.js";

const SHORT_TOAST_MS = 4000;
const LONG_TOAST_MS = 9000;

/** Resolves to the value of the pressed button, or to "" if dismissed. Enter presses the first button. */
export function showDialog(title, content, buttons = []) {
  const controls = [...buttons, { value: "", text: buttons.length ? "Cancel" : "Close" }].map(
    ({ value, text, className = "" }) => createElement("button", { value, className, formNoValidate: !value }, text),
  );
  const form = createElement("form", { method: "dialog" }, createElement("h1", {}, title), ...content);
  form.append(createElement("footer", {}, ...controls));
  const dialog = document.body.appendChild(createElement("dialog", {}, form));
  dialog.showModal();
  dialog.scrollTop = 0; // Focusing a button in the footer may have scrolled the dialog.
  return new Promise((resolve) => {
    const closeDialog = (value) => {
      dialog.onclose = null;
      dialog.close();
      dialog.remove();
      document.activeElement.blur();
      resolve(value);
    };
    // The close event is asynchronous: a key pressed before it would be enqueued ahead of this dialog's action.
    form.onsubmit = (event) => {
      event.preventDefault();
      closeDialog(event.submitter.value);
    };
    dialog.onclose = () => closeDialog("");
  });
}

export function confirmAction(title, message, buttonText) {
  return showDialog(title, [createElement("p", {}, message)], [{ value: "yes", text: buttonText, className: "danger" }]);
}

export const createField = (name, control) => createElement("label", { className: "field" }, name, control);

/** `button` has the properties of an optional button in the toast. */
export function showToast(message, { isError = false, button } = {}) {
  const properties = { className: isError ? "toast error" : "toast", onclick: () => toast.remove() };
  const toast = createElement("div", properties, createElement("span", {}, message));
  if (button) toast.append(createElement("button", button));
  $("notices").replaceChildren(toast);
  setTimeout(() => toast.remove(), button || isError ? LONG_TOAST_MS : SHORT_TOAST_MS);
}

export const showError = (message) => showToast(message, { isError: true });
