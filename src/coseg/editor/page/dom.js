// DOM helpers. Strings always become text nodes, so no name is parsed as markup.

export const $ = (id) => document.getElementById(id);

/** Falsy children other than 0 are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function createSvgElement(tag, attributes = {}) {
  return setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function createSwatch(color, title = "") {
  const swatch = createElement("i", { className: "swatch", title });
  swatch.style.background = color;
  return swatch;
}

/** A list item with a button that selects it. */
export function createRow(isSelected, onclick, children, secondaryButton) {
  const button = createElement("button", { className: "row", ariaPressed: isSelected, onclick }, ...children);
  return createElement("li", {}, button, secondaryButton);
}

export const createLabel = (text) => createElement("span", { className: "truncate", title: text }, text);
export const createSmallText = (text) => createElement("small", {}, text);

export function setMeterValue(meter, fraction) {
  meter.firstElementChild.style.width = `${100 * fraction}%`;
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
