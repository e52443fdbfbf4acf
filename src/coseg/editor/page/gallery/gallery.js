// The gallery: every image with its overlay, and the filters.

import { getThumbnailUrl } from "../api.js";
import { addClass, createClassRows } from "../classes.js";
import { $, createElement, createLabel, createRow, createSmallText, createSwatch, formatCount, setMeterValue } from "../dom.js";
import { addListener } from "../events.js";
import { STATE_LABELS, getClass, loadImages, project } from "../project.js";
import { VirtualGrid } from "./grid.js";

const MAX_CARD_SWATCHES = 5;
const createStateFilter = (state) => ({ label: STATE_LABELS[state], predicate: (image) => image.state === state });
const FILTERS = {
  all: { label: "All images", predicate: () => true },
  ...Object.fromEntries(Object.keys(STATE_LABELS).map((state) => [state, createStateFilter(state)])),
  empty: { label: "No objects", predicate: (image) => !image.classes.length },
  changed: { label: "Changed by apply", predicate: (image) => image.changed },
};

const query = { filter: "all", group: 0, classId: null, search: "" };
const getImageClasses = (image) => image.classes.map((id) => getClass(image.group, id));
const grid = new VirtualGrid($("sheet"), $("grid"), createCard, (image) => JSON.stringify([image, getImageClasses(image)]));

export function filterImages(filter = query.filter) {
  const search = query.search.toLowerCase();
  return project.images.filter(
    (image) =>
      image.group === query.group &&
      FILTERS[filter].predicate(image) &&
      (!query.classId || image.classes.includes(query.classId)) &&
      (!search || image.name.toLowerCase().includes(search)),
  );
}

export async function showGallery() {
  await loadImages();
  renderGallery();
}

function updateQuery(changes) {
  Object.assign(query, changes);
  $("sheet").scrollTop = 0;
  renderGallery();
}

function createStateIndicator({ state, confidence }) {
  if (state !== "automatic") return createElement("span", { className: `badge ${state}` }, STATE_LABELS[state]);
  const meter = createElement("span", { className: "meter", title: `Confidence ${Math.round(100 * confidence)}%` }, createElement("i"));
  setMeterValue(meter, confidence);
  return meter;
}

function createCard(image) {
  const swatches = getImageClasses(image).slice(0, MAX_CARD_SWATCHES).map(({ color, name }) => createSwatch(color, name));
  return createElement(
    "a",
    { className: "card", href: `#photo-${image.id}` },
    createElement("img", { src: getThumbnailUrl(image), alt: "", decoding: "async" }),
    image.changed && createElement("span", { className: "badge changed" }, "Changed"),
    createElement("footer", {}, createLabel(image.name), ...swatches, createStateIndicator(image)),
  );
}

function renderGallery() {
  const { groups } = project;
  if (!groups[query.group]) query.group = 0;
  if (!groups[query.group].classes.some(({ id }) => id === query.classId)) query.classId = null;
  $("group").hidden = groups.length < 2;
  $("group").replaceChildren(...groups.map(({ name }, index) => new Option(name || ".", index, false, index === query.group)));

  $("advice").textContent = project.can_apply
    ? "Correct or accept a few images, then apply that to the rest. Edited and accepted images are never altered."
    : "This run's method does not learn from corrections. Your edits are exported, and kept when you run it again.";

  const filters = Object.keys(FILTERS).filter((filter) => filter !== "changed" || project.can_apply);
  const filterRows = filters.map((filter) => {
    const children = [createLabel(FILTERS[filter].label), createSmallText(filterImages(filter).length.toLocaleString("en"))];
    return createRow(filter === query.filter, () => updateQuery({ filter }), children);
  });
  $("filters").replaceChildren(...filterRows);
  const toggleClass = (id) => updateQuery({ classId: id === query.classId ? null : id });
  const createImageCount = (objectClass) => createSmallText(objectClass.photos);
  $("gallery-classes").replaceChildren(...createClassRows(query.group, query.classId, toggleClass, createImageCount));

  const images = filterImages();
  $("shown").textContent = formatCount(images.length, "image");
  $("nothing").hidden = images.length > 0;
  grid.setItems(images);
}

addListener("project", () => $("gallery").hidden || showGallery());
addListener("show-changed", () => {
  location.hash = $("search").value = "";
  const group = project.images.find((image) => image.changed)?.group ?? query.group;
  updateQuery({ filter: "changed", group, classId: null, search: "" });
});
$("search").oninput = (event) => updateQuery({ search: event.target.value });
$("group").onchange = (event) => updateQuery({ group: Number(event.target.value), classId: null });
$("gallery").querySelector(".add-class").onclick = () => addClass(query.group);
