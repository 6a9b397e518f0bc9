// One video's plot: its score curve, threshold, events, annotations and gaps.

import { createElement, createSvgElement } from "report/dom.js";
import { getVisibleQueries } from "report/filters.js";
import { clamp, findMax, findMin } from "report/math.js";
import { mediaProvider } from "report/media-provider.js";
import { model } from "report/model.js";
import { addPlotCursor } from "report/plot-cursor.js";
import {
  computeTicks,
  createAxis,
  createBar,
  createEventMarker,
  createPlotArea,
  formatWallTimeTicks,
  getMaxTickCount,
  PLOT_WIDTH,
} from "report/plot.js";
import { formatTimecode, formatTimeOfDay } from "report/time-format.js";
import {
  fromWallTime,
  getParts,
  toRecordedTime,
  toVideoTime,
  toWallTime,
} from "report/video-time.js";

const EVENT_MARKER_EXTENT = { y: 3, height: 7 };
const ANNOTATION_EXTENT = { y: 92, height: 8 };
const CURVE_BASELINE_Y = 90;
const MIN_SCORE_Y = 88;
const SCORE_RANGE_HEIGHT = 72;
const MAX_QUANTIZED_SCORE = 255;

// The last {video, scores} that were drawn, by video name.
const drawnScores = new Map();

/**
 * Return the plot, with its plot area as first child. `onSeek` receives the chosen video time, and
 * `key` identifies the plot across renders.
 */
export function createScorePlot(key, video, events, onSeek) {
  const toX = (time) => clamp(toRecordedTime(video, time) / video.duration, 0, 1);
  const plotArea = createPlotArea([
    ...events.map((event) =>
      createEventMarker(event, toX(event.start), toX(event.end), EVENT_MARKER_EXTENT),
    ),
    ...video.annotatedSpans.map(([start, end]) =>
      createBar("annotation", toX(start), toX(end), ANNOTATION_EXTENT),
    ),
    ...video.gaps.map(([start]) =>
      createSvgElement("path", { class: "gap", d: `M${PLOT_WIDTH * toX(start)} 0V100` }),
    ),
  ]);
  // The curves are the scan's scores, which are unrelated to a search's results.
  if (!model.searchLists) {
    for (const part of getParts(video)) loadAndDrawCurve(plotArea.firstChild, part, toX);
  }
  const toTime = (fraction) => toVideoTime(video, fraction * video.duration);
  addPlotCursor(plotArea, {
    key,
    label: `Scores of ${video.name}`,
    formatPosition: (fraction) =>
      video.wallStart === null
        ? formatTimecode(toTime(fraction))
        : formatTimeOfDay(toWallTime(video, toTime(fraction))),
    onChoose: (fraction) => onSeek(toTime(fraction)),
  });
  return createElement("div", "score-plot", plotArea, createVideoAxis(video));
}

/** Draw a part's curve. While that of a growing video loads, its previous one avoids a flicker. */
async function loadAndDrawCurve(svg, part, toX) {
  const group = createSvgElement("g", {});
  svg.prepend(group);
  const draw = ({ video, scores }) => {
    group.replaceChildren();
    drawCurve(group, video, scores, PLOT_WIDTH * toX(video.start), PLOT_WIDTH * toX(video.end));
  };
  const previous = drawnScores.get(part.name);
  if (previous && previous.video !== part) draw(previous);
  drawnScores.set(part.name, { video: part, scores: await mediaProvider.getQuantizedScores(part) });
  draw(drawnScores.get(part.name));
}

function createVideoAxis(video) {
  const isDated = video.wallStart !== null;
  const toTick = (time) => (isDated ? toWallTime(video, time) : time);
  const fromTick = (tick) => (isDated ? fromWallTime(video, tick) : tick);
  const ticks = video.gaps.length
    ? computeTicks(0, video.duration, getMaxTickCount() / 2).map((time) =>
        toTick(toVideoTime(video, time)),
      )
    : computeTicks(toTick(video.start), toTick(video.end), getMaxTickCount() - 1);
  const fractions = ticks.map((tick) => toRecordedTime(video, fromTick(tick)) / video.duration);
  const texts = isDated ? formatWallTimeTicks(ticks) : ticks.map(formatTimecode);
  return createAxis(fractions, texts);
}

function dequantizeScores(hexBytes, { minScore, maxScore }) {
  return hexBytes
    .match(/../g)
    .map(
      (hexByte) =>
        minScore + (Number.parseInt(hexByte, 16) / MAX_QUANTIZED_SCORE) * (maxScore - minScore),
    );
}

/** Return the threshold that all `queries` have, or null if they differ. */
function getCommonThreshold(video, queries) {
  const thresholds = [...new Set(queries.map((query) => video.curves[query].threshold))];
  return thresholds.length === 1 ? thresholds[0] : null;
}

/** Draw the pointwise maximum of the visible queries' scores, and the threshold, in an x range. */
function drawCurve(group, video, quantizedScores, left, right) {
  const queries = getVisibleQueries(video);
  const curves = queries
    .filter((query) => quantizedScores[query])
    .map((query) => dequantizeScores(quantizedScores[query], video.curves[query]));
  if (!curves.length) return;

  const bounds = queries.flatMap((query) => model.scoreRanges.get(query) ?? [0, 1]);
  const minScore = findMin(bounds);
  const maxScore = findMax(bounds);
  const toY = (score) => {
    const fraction = (Math.min(score, maxScore) - minScore) / (maxScore - minScore || 1);
    return (MIN_SCORE_Y - SCORE_RANGE_HEIGHT * fraction).toFixed(1);
  };
  const steps = curves[0].map((_, index) => {
    const score = findMax(curves.map((curve) => curve[index]));
    return `V${toY(score)}H${left + ((right - left) * (index + 1)) / curves[0].length}`;
  });
  const outline = `M${left} ${CURVE_BASELINE_Y}${steps.join("")}V${CURVE_BASELINE_Y}Z`;
  group.append(createSvgElement("path", { class: "curve", d: outline }));

  const threshold = getCommonThreshold(video, queries);
  if (threshold === null) return;
  const line = `M${left} ${toY(threshold)}H${right}`;
  group.append(createSvgElement("path", { class: "threshold", d: line }));
}
