// Switching between the gallery and the images, and keeping the URL's fragment in sync.

import { $ } from "./dom.js";
import { filterImages, showGallery } from "./gallery/gallery.js";
import { closeImage, showImage } from "./image/view.js";
import { project, refreshProject } from "./project.js";
import { enqueueDependent } from "./queue.js";

/** The images that "next" iterates over. Edits change the gallery's order, but not this list's. */
let images = [];
/** The index of the open image in `images`, or -1 in the gallery. */
let index = -1;

const formatUrl = (image) => (image ? `#photo-${image.id}` : location.pathname);
const parseImageId = (url) => Number(/#photo-(\d+)$/.exec(url)?.[1]);

async function openGallery() {
  await closeImage();
  await refreshProject();
  await showGallery();
}

/** The view changes synchronously and loads outside the queue, so that holding an arrow key builds no backlog. */
function showView(imageId) {
  const isRequested = (image) => image.id === imageId;
  if (!$("gallery").hidden || !images.some(isRequested)) images = filterImages();
  if (!images.some(isRequested)) images = project.images;
  index = images.findIndex(isRequested);
  $("gallery").hidden = index >= 0;
  $("photo").hidden = index < 0;
  if (index >= 0) showImage(images, index);
  else openGallery();
  if (!Object.is(parseImageId(location.href), imageId)) history.pushState(null, "", formatUrl(images[index]));
}

/** For use inside a queued action. Returns whether there is an image at `offset` from the open one. */
export function showAdjacentImage(offset) {
  const image = index >= 0 && images[index + offset];
  if (image) showView(image.id);
  return Boolean(image);
}

/** For use inside a queued action. */
export const showGalleryView = () => showView(NaN);

export const navigateBy = (offset) => enqueueDependent("Navigation", () => showAdjacentImage(offset));
export const navigateToGallery = () => enqueueDependent("Navigation", showGalleryView);

export function startNavigation() {
  // Links and the browser's Back button change the URL first, so it is restored if the navigation is cancelled.
  addEventListener("hashchange", async ({ newURL }) => {
    const isShown = await enqueueDependent("Navigation", () => {
      showView(parseImageId(newURL));
      return true;
    });
    if (!isShown) history.replaceState(null, "", formatUrl(images[index]));
  });
  showView(parseImageId(location.href));
}
