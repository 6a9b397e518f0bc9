// One camera's lane of a day's timeline: its recorded video, and a marker for each event.

import { createElement } from "report/dom.js";
import { findMax, findMin } from "report/math.js";
import { getActiveLists, hasScore } from "report/model.js";
import { addPlotCursor } from "report/plot-cursor.js";
import { createBar, createEventMarker, createPlotArea } from "report/plot.js";
import { openEvent, openVideoAt } from "report/viewer.js";

const CLICK_TOLERANCE_PIXELS = 10;
const MIN_VISIBLE_GAP_FRACTION = 0.001;
const COVERAGE_EXTENT = { y: 8, height: 84 };
// A rule's event can last hours, and a tall bar would hide the events within it.
const RULE_MARKER_EXTENT = { y: 8, height: 18 };
const MARKER_BASELINE_Y = 88;
const MIN_MARKER_HEIGHT = 26;
const MARKER_HEIGHT_RANGE = 50;

/** Return the lane's `element`, and a function that will `render` it after `range` has changed. */
export function createLane({ key, camera, segments, markers, range, formatTime }) {
  const plotArea = createPlotArea([]);
  const getMarkerExtent = createMarkerScale();
  const selectVisible = (spans) => spans.filter((span) => range.overlaps(span));
  const render = () => {
    const markerBars = selectVisible(markers).map(({ event, axisStart, axisEnd }) => {
      const [left, right] = [range.toFraction(axisStart), range.toFraction(axisEnd)];
      return createEventMarker(event, left, right, getMarkerExtent(event));
    });
    const coverageBars = createCoverageBars(selectVisible(segments), range);
    plotArea.firstChild.replaceChildren(...coverageBars, ...markerBars);
  };
  render();
  addPlotCursor(plotArea, {
    key,
    label: `Timeline of ${camera || "the videos"}`,
    formatPosition: (fraction) => formatTime(range.toTime(fraction)),
    onChoose(fraction) {
      const maxDistance = (CLICK_TOLERANCE_PIXELS / plotArea.clientWidth) * range.length;
      openNearestSpan(segments, markers, range.toTime(fraction), maxDistance);
    },
    onOverflow(step) {
      range.panBy(step);
      range.commit();
    },
  });
  const label = createElement("span", "", camera || "Videos");
  label.title = camera;
  return { element: createElement("div", "lane", label, plotArea), render };
}

/** Return bars for the times that have video. Segments that nearly touch become one bar. */
function createCoverageBars(segments, range) {
  const bars = [];
  for (const { axisStart, axisEnd } of segments) {
    const [left, right] = [range.toFraction(axisStart), range.toFraction(axisEnd)];
    const previous = bars.at(-1);
    if (previous && left - previous.right < MIN_VISIBLE_GAP_FRACTION)
      previous.right = Math.max(right, previous.right);
    else bars.push({ left, right });
  }
  return bars.map(({ left, right }) => createBar("coverage", left, right, COVERAGE_EXTENT));
}

/** Return a function from an event to its marker's extent, whose height is the relative score. */
function createMarkerScale() {
  const scores = getActiveLists()
    .events.filter(hasScore)
    .map((event) => event.score);
  const minScore = findMin(scores);
  const scoreRange = findMax(scores) - minScore;
  return (event) => {
    if (event.isRule) return RULE_MARKER_EXTENT;
    const isScaled = scoreRange > 0 && hasScore(event);
    const fraction = isScaled ? Math.max(event.score - minScore, 0) / scoreRange : 1;
    const height = MIN_MARKER_HEIGHT + MARKER_HEIGHT_RANGE * fraction;
    return { y: MARKER_BASELINE_Y - height, height };
  };
}

/** Open the event at the axis value `time`, else the video there, if within `maxDistance`. */
function openNearestSpan(segments, markers, time, maxDistance) {
  const marker = findNearestSpan(markers, time, maxDistance);
  const segment = findNearestSpan(segments, time, maxDistance);
  if (marker) {
    openEvent(marker.event, { scrollToCard: false });
  } else if (segment) {
    const offset = time < segment.axisEnd ? Math.max(time - segment.axisStart, 0) : 0;
    openVideoAt(segment.video, segment.videoStart + offset / segment.video.clockRate);
  }
}

/**
 * Return the segment or marker nearest to `time`, or null if none is within `maxDistance`.
 * Of several that contain `time`, it is the shortest, since a rule's event can cover many others.
 */
function findNearestSpan(spans, time, maxDistance) {
  const getDistance = ({ axisStart, axisEnd }) => Math.max(axisStart - time, time - axisEnd, 0);
  const getLength = ({ axisStart, axisEnd }) => axisEnd - axisStart;
  const nearbySpans = spans.filter((span) => getDistance(span) <= maxDistance);
  nearbySpans.sort((a, b) => getDistance(a) - getDistance(b) || getLength(a) - getLength(b));
  return nearbySpans[0] ?? null;
}
