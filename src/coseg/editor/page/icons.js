// Icons, as SVG paths on a 24 x 24 grid.

import { createSvgElement } from "./dom.js";

const PATHS = {
  box: "M4 8V4h4M16 4h4v4M20 16v4h-4M8 20H4v-4M11 4h2M11 20h2M4 11v2M20 11v2",
  brush: "M20 4l-9 7 2 2zM9.5 13a3 3 0 0 0-3 3c0 2-1 3-2.5 3.5 4 1.5 8 0 8-3.5a3 3 0 0 0-2.5-3z",
  check: "M5 12.5l4.5 4.5L19 7",
  download: "M12 4v11M7 10.5l5 5 5-5M5 20h14",
  eraser: "M9 20l-5-5L14 5l7 7-8 8zM9 10l7 7M13 20h7",
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  keyboard: "M3 6h18v12H3zM7 10h.1M10.3 10h.1M13.6 10h.1M17 10h.1M8 14.5h8",
  left: "M14.5 6l-6 6 6 6",
  merge: "M3 12h7M7 8l4 4-4 4M21 12h-7M17 8l-4 4 4 4",
  minus: "M6 12h12",
  pan: "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3",
  pencil: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  plus: "M12 6v12M6 12h12",
  redo: "M15 5l5 5-5 5M20 10H9a5 5 0 0 0 0 10h3",
  right: "M9.5 6l6 6-6 6",
  scissors: "M6 4a3 3 0 1 0 .1 0zM6 14a3 3 0 1 0 .1 0zM8.5 8.7L21 18M8.5 15.3L21 6",
  select: "M6 4l13 7.5-6 1.5-2.5 6z",
  spark: "M10 5l2 6 6 2-6 2-2 6-2-6-6-2 6-2zM19 3v5M16.5 5.5h5",
  split: "M9 6a6.5 6.5 0 0 0-1 12M16 6a6.5 6.5 0 0 1-1 12M13.5 2.5l-3 19",
  stroke: "M3 18c3-9 6-9 7-4s4 6 8 1M18 3v6M15 6h6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  undo: "M9 5l-5 5 5 5M4 10h11a5 5 0 0 1 0 10h-3",
};

export function createIcon(name) {
  const icon = createSvgElement("svg", { viewBox: "0 0 24 24", class: "icon", "aria-hidden": true });
  icon.append(createSvgElement("path", { d: PATHS[name] }));
  return icon;
}
