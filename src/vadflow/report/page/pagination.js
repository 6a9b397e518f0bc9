// Lists with a "Show more" button, so that thousands of items cost no more to render than a few.

import { createElement } from "report/dom.js";
import { formatInteger } from "report/text.js";

const MIN_SHOW_MORE_COUNT = 30;

/** The number of rendered items by list key, which persists when a list is rendered again. */
export const renderedCounts = new Map();

export function resetPagination() {
  renderedCounts.clear();
}

/**
 * Return an element with the first `pageSize` items and a "Show more" button.
 * Further pages are rendered up to the first item for which `isRequired` returns true.
 */
export function createPaginatedList({
  key,
  className = "",
  items,
  renderItem,
  pageSize,
  isRequired = () => false,
}) {
  const list = createElement("div", className);
  const button = createElement("button", "show-more");
  const renderUpTo = (count) => {
    list.append(...items.slice(list.children.length, count).map(renderItem));
    renderedCounts.set(key, count);
    button.hidden = count >= items.length;
    button.textContent = `Show more (${formatInteger(items.length - count)})`;
  };
  button.dataset.key = `more ${key}`;
  button.onclick = () => {
    const previousCount = list.children.length;
    renderUpTo(previousCount + Math.max(pageSize, MIN_SHOW_MORE_COUNT));
    const firstItem = list.children[previousCount];
    (firstItem.querySelector("button, [tabindex]") ?? firstItem).focus({ preventScroll: true });
  };
  const requiredPageCount = Math.ceil((items.findIndex(isRequired) + 1) / pageSize);
  renderUpTo(Math.max(renderedCounts.get(key) ?? pageSize, requiredPageCount * pageSize));
  return createElement("div", "", list, button);
}
