// A virtualized grid: only the visible rows, and one more on each side, are in the DOM.

const MIN_CARD_WIDTH = 220;
const THUMBNAIL_HEIGHT_RATIO = 0.75;
const CAPTION_HEIGHT = 38;
const GAP = 14;

export class VirtualGrid {
  #items = [];
  #cards = new Map();

  /** `getKey(item)` must change whenever the element from `createCard(item)` would. */
  constructor(scroller, container, createCard, getKey) {
    Object.assign(this, { scroller, container, createCard, getKey });
    scroller.addEventListener("scroll", () => this.#updateLayout(), { passive: true });
    new ResizeObserver(() => this.#updateLayout()).observe(scroller);
  }

  setItems(items) {
    this.#items = items;
    this.#updateLayout();
  }

  #updateLayout() {
    const { scroller, container } = this;
    if (!container.clientWidth) return;
    const columnCount = Math.max(1, Math.floor((container.clientWidth + GAP) / (MIN_CARD_WIDTH + GAP)));
    const width = Math.floor((container.clientWidth + GAP) / columnCount) - GAP;
    const rowHeight = Math.round(THUMBNAIL_HEIGHT_RATIO * width) + CAPTION_HEIGHT + GAP;
    container.style.height = `${Math.ceil(this.#items.length / columnCount) * rowHeight}px`;
    const start = Math.max(0, Math.floor(scroller.scrollTop / rowHeight) - 1) * columnCount;
    const end = (Math.ceil((scroller.scrollTop + scroller.clientHeight) / rowHeight) + 1) * columnCount;

    const visibleCards = new Map();
    this.#items.slice(start, end).forEach((item, offset) => {
      const [key, index] = [this.getKey(item), start + offset];
      const card = this.#cards.get(key) ?? this.createCard(item);
      const translate = `${(index % columnCount) * (width + GAP)}px ${Math.floor(index / columnCount) * rowHeight}px`;
      Object.assign(card.style, { translate, width: `${width}px`, height: `${rowHeight - GAP}px` });
      visibleCards.set(key, card);
    });
    for (const [key, card] of this.#cards) {
      if (visibleCards.has(key)) continue;
      card.querySelector("img").removeAttribute("src"); // Aborts a download that would delay the visible thumbnails.
      card.remove();
    }
    // The DOM order determines the tab order, so it must match the display order.
    [...visibleCards.values()].forEach((card, index) => {
      if (container.children[index] !== card) container.insertBefore(card, container.children[index]);
    });
    this.#cards = visibleCards;
  }
}
