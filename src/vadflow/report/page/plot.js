// The parts of a time plot: the plot area, bars, event markers and the axis.
// In a plot's SVG coordinates, x is in [0, `PLOT_WIDTH`] and y in [0, 100] from the top.

import { createElement, createSvgElement, smallScreenQuery } from "report/dom.js";
import { clamp } from "report/math.js";
import { getEventStatus } from "report/model.js";
import { isSelected } from "report/selection.js";
import { formatPercent } from "report/text.js";
import { formatTimeOfDay, SECONDS_PER_DAY } from "report/time-format.js";

const TICK_STEPS_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
];
// Chromium computes a stroke's bounds in SVG units, and omits shapes if a unit is many pixels wide.
export const PLOT_WIDTH = 1000;
const MIN_BAR_WIDTH = 0.01; // SVG does not draw a rectangle of zero width.
const MAX_LABEL_FRACTION = 0.9; // A label further to the right would be clipped.

/** Return a plot area whose first child is an SVG element with `shapes`. */
export function createPlotArea(shapes) {
  const viewBox = `0 0 ${PLOT_WIDTH} 100`;
  const svg = createSvgElement("svg", { viewBox, preserveAspectRatio: "none" });
  for (const shape of shapes) svg.append(shape);
  return createElement("div", "plot-area", svg);
}

/** Return a bar from `left` to `right`, which are fractions of the width and may lie outside it. */
export function createBar(className, left, right, { y, height }) {
  const [x, maxX] = [left, right].map((fraction) => PLOT_WIDTH * clamp(fraction, 0, 1));
  const width = Math.max(maxX - x, MIN_BAR_WIDTH);
  return createSvgElement("rect", { class: className, x, width, y, height });
}

export function createEventMarker(event, left, right, verticalExtent) {
  const marker = createBar("event-marker", left, right, verticalExtent);
  marker.dataset.status = getEventStatus(event);
  marker.dataset.id = event.id;
  marker.classList.toggle("selected", isSelected(event));
  return marker;
}

/** Return an axis with a label `texts[i]` at each of `fractions[i]` of its width. */
export function createAxis(fractions, texts) {
  const axis = createElement("div", "axis");
  for (const [index, fraction] of fractions.entries()) {
    if (fraction >= MAX_LABEL_FRACTION) continue;
    const label = createElement("span", "", texts[index]);
    label.style.left = formatPercent(fraction);
    axis.append(label);
  }
  return axis;
}

export function getMaxTickCount() {
  return smallScreenQuery.matches ? 4 : 8;
}

/** Return at most about `maxCount` round times in [`start`, `end`). */
export function computeTicks(start, end, maxCount) {
  const minStep = (end - start) / maxCount;
  const step =
    TICK_STEPS_SECONDS.find((seconds) => seconds >= minStep) ??
    SECONDS_PER_DAY * Math.ceil(minStep / SECONDS_PER_DAY);
  const firstTick = Math.ceil(start / step) * step;
  const length = Math.max(Math.ceil((end - firstTick) / step), 0);
  return Array.from({ length }, (_, index) => firstTick + index * step);
}

/** Return "hh:mm:ss" for each wall time, or "hh:mm" if all are whole minutes. */
export function formatWallTimeTicks(wallTimes) {
  const areWholeMinutes = wallTimes.every((time) => time % 60 === 0);
  const texts = wallTimes.map(formatTimeOfDay);
  return areWholeMinutes ? texts.map((text) => text.slice(0, "hh:mm".length)) : texts;
}
