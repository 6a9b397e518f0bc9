// Creating and finding DOM elements.
// Names, labels and notes are user input, so no module may parse text as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Matches where the viewer is a full-screen overlay. The style sheets have the same breakpoint. */
export const smallScreenQuery = matchMedia("(max-width: 899px)");

export function getElement(id) {
  return document.getElementById(id);
}

/** Return a new HTML element. Falsy `children` are skipped, so a child can be conditional. */
export function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

export function createSvgElement(tagName, attributes) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function createSection(title, subtitle, ...children) {
  const heading = createElement("h2", "", title, " ", createElement("small", "", subtitle));
  return createElement("section", "", heading, ...children);
}

/** Like `replaceChildren`, but equal children stay, and so does a text selection in them. */
export function replaceChangedChildren(parent, children) {
  const replacement = parent.cloneNode(false);
  replacement.append(...children);
  if (!replacement.isEqualNode(parent)) parent.replaceChildren(...replacement.childNodes);
}

function findByKey(key) {
  return document.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

/** Call `render`, and then focus the replacement of the focused element, by its `data-key`. */
export function preserveFocus(render) {
  const focusedElement = document.activeElement;
  const { key } = focusedElement?.dataset ?? {};
  render();
  if (key && !focusedElement.isConnected) findByKey(key)?.focus({ preventScroll: true });
}

/** Call `render`, and then scroll so that the first visible item of `list` has not moved. */
export function preserveScrollAnchor(list, render) {
  const anchors = [...(scrollY ? list.querySelectorAll("[data-key]") : [])]
    .map((element) => ({ key: element.dataset.key, top: element.getBoundingClientRect().top }))
    .filter(({ top }) => top >= 0 && top < innerHeight);
  render();
  for (const { key, top } of anchors) {
    const shift = findByKey(key)?.getBoundingClientRect().top - top;
    // An item that moved further has changed its rank, and the others are still where they were.
    if (Math.abs(shift) < innerHeight) return scrollBy(0, shift);
  }
}

/** Show `message` in the page's error banner, or hide the banner if `message` is empty. */
export function setErrorBanner(message) {
  const banner = getElement("error-banner");
  replaceChangedChildren(banner, message ? [message] : []);
  banner.hidden = !message;
}
