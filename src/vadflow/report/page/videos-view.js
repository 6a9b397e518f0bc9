// The "Videos" view: a score plot per video, in descending order of peak score.

import { createElement, createSection } from "report/dom.js";
import { createEmptyState } from "report/filter-controls.js";
import { formatFileNames } from "report/files.js";
import { getFilteredVideos, getVisibleQueries, matchesScoreFilter } from "report/filters.js";
import { findMax } from "report/math.js";
import { formatScore, hasScore, model, PARTIAL_VIDEO_WARNING } from "report/model.js";
import { createPaginatedList } from "report/pagination.js";
import { createScorePlot } from "report/score-plot.js";
import { isBeingRevealed } from "report/selection.js";
import { formatCount, joinWithDots } from "report/text.js";
import { formatDuration, formatShortDateTime } from "report/time-format.js";
import { urlState } from "report/url-state.js";
import { openVideoAt } from "report/viewer.js";

const VIDEOS_PER_PAGE = 30;

export function renderVideosView({ events, misses }) {
  const eventsByVideo = Map.groupBy([...events, ...misses], (event) => event.video);
  const items = getFilteredVideos([...events, ...misses])
    .map((video) => {
      const videoEvents = eventsByVideo.get(video) ?? [];
      return { video, events: videoEvents, peakScore: getPeakScore(video, videoEvents) };
    })
    .filter(({ peakScore }) => peakScore > -Infinity)
    .filter((item) => matchesScoreFilter(item.peakScore) || !item.events.every(hasScore))
    .sort((a, b) => b.peakScore - a.peakScore);

  const section = createSection("Videos", "highest score first; choose a point to play from there");
  if (items.length) {
    section.append(
      createLegend(items.some(({ video }) => video.annotatedSpans.length)),
      createPaginatedList({
        key: "videos",
        items,
        renderItem: createVideoPanel,
        pageSize: VIDEOS_PER_PAGE,
        isRequired: (item) => item.events.some(isBeingRevealed),
      }),
    );
  } else {
    section.append(createEmptyState("There are no videos to show."));
  }
  const orderedEvents = items.flatMap((item) => item.events.toSorted((a, b) => a.start - b.start));
  return { sections: [section], orderedEvents };
}

/** Return the maximum of the visible curves. Some filters have none, and use `events`. */
function getPeakScore(video, events) {
  const isLabelWithoutCurve = urlState.label && !Object.hasOwn(video.curves, urlState.label);
  if (model.searchLists || urlState.status || urlState.object || isLabelWithoutCurve)
    return findMax(events.map((event) => event.score));
  return findMax(getVisibleQueries(video).map((query) => video.curves[query].maxScore));
}

function createLegend(hasAnnotations) {
  return createElement(
    "p",
    "legend muted",
    createElement(
      "span",
      "",
      "Bars above a curve are events, and the dashed line is the threshold.",
    ),
    hasAnnotations && createElement("span", "", createElement("i", "annotation"), "annotated"),
  );
}

function createVideoPanel({ video, events, peakScore }) {
  const summary = joinWithDots(
    video.camera,
    video.label,
    video.wallStart !== null && formatShortDateTime(video.wallStart),
    formatDuration(video.duration),
    video.fileCount > 1 && formatCount(video.fileCount, "file"),
    `peak ${formatScore(peakScore)}`,
    video.isPartial && PARTIAL_VIDEO_WARNING,
  );
  const playButton = createElement("button", "video-name", formatFileNames(video));
  playButton.title = "Play from the start";
  playButton.dataset.key = `video ${video.name}`;
  playButton.onclick = () => openVideoAt(video, video.start);
  const heading = createElement(
    "div",
    "text-row",
    playButton,
    createElement("span", "muted", summary),
  );
  const plot = createScorePlot(`plot ${video.name}`, video, events, (time) =>
    openVideoAt(video, time),
  );
  return createElement("div", "panel video-panel", heading, plot);
}
