// The selected video and event, and the event's position in the current view.

import { compareNatural } from "report/text.js";
import { urlState } from "report/url-state.js";
import { getParts, toWallTime } from "report/video-time.js";

export const selection = {
  video: null,
  /** It is null if a time was selected and not an event. */
  event: null,
  /** The video time of the playhead. */
  time: 0,
  /** The current view's events, in the order of Next and Previous. */
  orderedEvents: [],
  /** The index in `orderedEvents` that `event` has, or last had. It is -1 if there is none. */
  index: -1,
  /** Whether the list is being rendered in order to scroll to the selected event's card. */
  isRevealing: false,
};

export function isSelected(event) {
  return event.id === selection.event?.id;
}

/** Return whether a paginated list must extend to `event`, so that it can be scrolled into view. */
export function isBeingRevealed(event) {
  return selection.isRevealing && isSelected(event);
}

/** Return the next (`step` 1) or previous (`step` -1) event, or undefined if there is none. */
export function getAdjacentEvent(step) {
  const { video, event, orderedEvents, index } = selection;
  if (video && !event) return findEventAdjacentToPlayhead(step);
  // If a filter has removed the selected event, its successor now has its index.
  if (step > 0 && !orderedEvents.some(isSelected)) return orderedEvents[Math.max(index, 0)];
  return orderedEvents[index + step];
}

/** Order points of one camera, each a {video, start}, by wall time or else by video name. */
function comparePoints(a, b) {
  if (a.video.wallStart !== null && b.video.wallStart !== null)
    return toWallTime(a.video, a.start) - toWallTime(b.video, b.start);
  const isSameVideo = getParts(b.video).some(({ name }) => name === a.video.name);
  return isSameVideo ? a.start - b.start : compareNatural(a.video.name, b.video.name);
}

/** Return the nearest event in time, of the same camera or, on a dated timeline, of any. */
function findEventAdjacentToPlayhead(step) {
  const { video, time, orderedEvents } = selection;
  const isDated = video.wallStart !== null;
  const includesAllCameras = isDated && urlState.view === "timeline";
  return orderedEvents
    .filter((event) => event.listName !== "nearMisses")
    .filter((event) => (event.video.wallStart !== null) === isDated)
    .filter((event) => includesAllCameras || event.video.camera === video.camera)
    .filter((event) => step * comparePoints(event, { video, start: time }) > 0)
    .sort((a, b) => step * comparePoints(a, b))[0];
}

export function clearSelection() {
  Object.assign(selection, { video: null, event: null, index: -1 });
}
