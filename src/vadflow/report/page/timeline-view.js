// The "Timeline" view: a section per day, with a lane per camera.

import { createCardList } from "report/cards.js";
import { createElement, createSection } from "report/dom.js";
import { createEmptyState } from "report/filter-controls.js";
import { getFilteredVideos, overlapsDisplayedDates } from "report/filters.js";
import { findMax, findMin } from "report/math.js";
import { createPaginatedList } from "report/pagination.js";
import { getCursorFraction } from "report/plot-cursor.js";
import { computeTicks, createAxis, formatWallTimeTicks, getMaxTickCount } from "report/plot.js";
import { isBeingRevealed, isSelected, selection } from "report/selection.js";
import { registerShortcut } from "report/shortcuts.js";
import { compareNatural, formatCount, formatInteger, joinWithDots } from "report/text.js";
import {
  formatLongDate,
  formatTimecode,
  formatTimeOfDay,
  SECONDS_PER_DAY,
} from "report/time-format.js";
import { createLane } from "report/timeline-lane.js";
import { computeDayGroups } from "report/timeline-layout.js";
import { addZoomGestures, ZoomRange } from "report/timeline-zoom.js";

const DAYS_PER_PAGE = 7;
const LANES_PER_PAGE = 12;
const CARDS_PER_PAGE = 6;
const BUTTON_ZOOM_FACTOR = 2;
const ZOOM_SHORTCUTS = { "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "zoom-reset" };

export function renderTimelineView({ events, misses }) {
  const allEvents = [...events, ...misses];
  const groups = computeDayGroups(getFilteredVideos(allEvents), allEvents)
    .filter(isDayDisplayed)
    .map(applyZoom);
  const orderedEvents = groups.flatMap((group) => group.visibleEvents);
  if (!groups.length) {
    return {
      sections: [createSection("Timeline", "", createEmptyState("There are no videos yet."))],
      orderedEvents,
    };
  }
  const days = createPaginatedList({
    key: "days",
    items: groups,
    renderItem: createDaySection,
    pageSize: DAYS_PER_PAGE,
    isRequired: (group) => group.visibleEvents.some(isBeingRevealed),
  });
  return { sections: [days], orderedEvents };
}

function isDayDisplayed({ day, markers }) {
  if (day === null || markers.length) return true;
  return overlapsDisplayedDates(day * SECONDS_PER_DAY, (day + 1) * SECONDS_PER_DAY);
}

/** Return `group` with its visible `range`, and the `visibleEvents` in that range. */
function applyZoom(group) {
  const { day, segments, markers } = group;
  const range = new ZoomRange(
    day,
    findMin(segments.map((segment) => segment.axisStart)),
    findMax(segments.map((segment) => segment.axisEnd)),
  );
  const visibleMarkers = markers.filter((marker) => !range.isZoomed || range.overlaps(marker));
  return { ...group, range, visibleEvents: visibleMarkers.map(({ event }) => event) };
}

function createDaySection(group) {
  const { day, markers, visibleEvents } = group;
  const isUndated = day === null;
  const totalText = formatCount(markers.length, "event");
  return createSection(
    isUndated ? "Time of day unknown" : formatLongDate(day * SECONDS_PER_DAY),
    joinWithDots(
      visibleEvents.length < markers.length
        ? `${formatInteger(visibleEvents.length)} of ${totalText}`
        : totalText,
      isUndated && "each camera's videos lie end to end",
    ),
    createTimelinePanel(group),
    createCardList(`day ${day}`, visibleEvents, CARDS_PER_PAGE),
  );
}

function createTimelinePanel(group) {
  const { day, segments, markers, range } = group;
  const formatTime = day === null ? formatTimecode : formatTimeOfDay;
  const segmentsByCamera = Map.groupBy(segments, ({ video }) => video.camera);
  const markersByCamera = Map.groupBy(markers, ({ event }) => event.video.camera);
  const laneRenderers = [];
  const lanes = createPaginatedList({
    key: `lanes ${day}`,
    items: [...segmentsByCamera.keys()].sort(compareNatural),
    renderItem(camera) {
      const { element, render } = createLane({
        key: `lane ${day} ${camera}`,
        camera,
        segments: segmentsByCamera.get(camera),
        markers: markersByCamera.get(camera) ?? [],
        range,
        formatTime,
      });
      laneRenderers.push(render);
      return element;
    },
    pageSize: LANES_PER_PAGE,
  });
  // The axis goes between the lanes and their "Show more" button.
  const axisRow = createElement("div", "lane", createElement("span"), createElement("div"));
  lanes.firstChild.after(axisRow);
  const rangeText = createElement("span", "muted");
  const renderAxis = () => {
    axisRow.lastChild.replaceWith(createDayAxis(range, day === null));
    rangeText.textContent = `${formatTime(range.start)} to ${formatTime(range.end)}`;
  };
  renderAxis();

  const toolbar = createElement("div", "row zoom-controls", rangeText);
  const panel = createElement("div", "panel timeline-panel", toolbar, lanes);
  panel.dataset.key = `timeline ${day}`;
  toolbar.append(...createZoomButtons(panel, group));
  addZoomGestures(panel, range, () => {
    for (const render of [...laneRenderers, renderAxis]) render();
  });
  return panel;
}

function createDayAxis(range, isUndated) {
  const ticks = computeTicks(range.start, range.end, getMaxTickCount());
  return createAxis(
    ticks.map((time) => range.toFraction(time)),
    isUndated ? ticks.map(formatTimecode) : formatWallTimeTicks(ticks),
  );
}

function createZoomButtons(panel, group) {
  const { day, range } = group;
  const createButton = (className, text, label, isEnabled, changeRange) => {
    const button = createElement("button", `borderless ${className}`, text);
    // A disabled button would lose the focus.
    Object.assign(button, { title: label, ariaLabel: label, ariaDisabled: !isEnabled });
    button.dataset.key = `${className} ${day}`;
    button.onclick = () => {
      changeRange();
      range.commit();
    };
    return button;
  };
  const zoomBy = (factor) => () => range.zoomAt(findZoomCenter(panel, group), factor);
  return [
    createButton("zoom-reset", "Fit", "Zoom to fit (0)", range.isZoomed, () => range.reset()),
    createButton("zoom-out", "−", "Zoom out (−)", range.isZoomed, zoomBy(1 / BUTTON_ZOOM_FACTOR)),
    createButton("zoom-in", "+", "Zoom in (+)", range.canZoomIn, zoomBy(BUTTON_ZOOM_FACTOR)),
  ];
}

/** Return the fraction of the width at the cursor, else at the selection, else the middle. */
function findZoomCenter(panel, { range, segments, markers }) {
  const { video, event, time } = selection;
  const segment = segments.findLast(
    (item) => !event && item.video.name === video?.name && item.videoStart <= time,
  );
  const selectedTime = segment
    ? segment.axisStart + (time - segment.videoStart) * video.clockRate
    : markers.find((marker) => isSelected(marker.event))?.axisStart;
  const fraction = range.toFraction(selectedTime);
  return getCursorFraction(panel) ?? (fraction >= 0 && fraction <= 1 ? fraction : 0.5);
}

/** Return the timeline that has the focus, else the selected event, else the first in view. */
function findActivePanel() {
  const panels = [...document.querySelectorAll(".timeline-panel")];
  return (
    panels.find((panel) => panel.parentElement.contains(document.activeElement)) ??
    panels.find((panel) => panel.parentElement.querySelector(".selected") && isInView(panel)) ??
    panels.find(isInView)
  );
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

for (const [key, className] of Object.entries(ZOOM_SHORTCUTS))
  registerShortcut(key, () => findActivePanel()?.querySelector(`.${className}`).click());
