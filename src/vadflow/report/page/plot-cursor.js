// Choosing a point in a plot, with a pointer or with a cursor that the arrow keys move.

import { createElement } from "report/dom.js";
import { clamp } from "report/math.js";
import { formatPercent } from "report/text.js";

const MAX_FRACTION = 0.9999;
const KEY_STEPS = { ArrowLeft: -0.02, ArrowRight: 0.02, PageDown: -0.2, PageUp: 0.2 };
const KEY_POSITIONS = { Home: 0, End: MAX_FRACTION };

// The cursor of the plot that last had the focus. It outlives a render of that plot.
let cursorState = { key: null, fraction: 0 };

/** Return the pointer's x position as a fraction of the plot area's width, in [0, 1). */
function getPointerFraction(plotArea, pointerEvent) {
  const { left, width } = plotArea.getBoundingClientRect();
  return clamp((pointerEvent.clientX - left) / width, 0, MAX_FRACTION);
}

/** Return the position of the cursor in the focused plot, if that is inside `container`. */
export function getCursorFraction(container) {
  return container.querySelector(".plot-area:focus") ? cursorState.fraction : null;
}

/**
 * Make `plotArea` clickable and focusable. Positions are fractions of its width.
 * `key` identifies it across renders. `onOverflow` receives a step that would leave the plot.
 */
export function addPlotCursor(plotArea, { key, label, formatPosition, onChoose, onOverflow }) {
  const cursor = createElement("span", "plot-cursor");
  const getFraction = () => (cursorState.key === key ? cursorState.fraction : 0);
  const renderCursor = () => {
    cursor.style.left = formatPercent(getFraction());
    cursor.dataset.text = formatPosition(getFraction());
    cursor.classList.toggle("right-half", getFraction() > 0.5);
    plotArea.ariaValueNow = Math.round(100 * getFraction());
    plotArea.ariaValueText = cursor.dataset.text;
  };
  const moveCursor = (fraction) => {
    cursorState = { key, fraction: clamp(fraction, 0, MAX_FRACTION) };
    renderCursor();
  };
  Object.assign(plotArea, { tabIndex: 0, role: "slider", ariaLabel: `${label}. Enter plays.` });
  plotArea.dataset.key = key;
  plotArea.append(cursor);
  renderCursor();
  plotArea.onfocus = () => moveCursor(getFraction());
  plotArea.onclick = (pointerEvent) => onChoose(getPointerFraction(plotArea, pointerEvent));
  // A click must not focus the plot, or the arrow keys would stop changing the event.
  plotArea.onmousedown = (mouseEvent) => {
    mouseEvent.preventDefault();
    document.activeElement.blur();
  };
  plotArea.onkeydown = (keyEvent) => {
    const { key: keyName, altKey, ctrlKey, metaKey } = keyEvent;
    if (altKey || ctrlKey || metaKey) return;
    const target = KEY_POSITIONS[keyName] ?? getFraction() + KEY_STEPS[keyName];
    if (keyName === "Enter") onChoose(getFraction());
    else if (Number.isNaN(target)) return;
    else moveCursor(target);
    keyEvent.preventDefault();
    if (target < 0 || target > 1) onOverflow?.(KEY_STEPS[keyName]);
  };
}
