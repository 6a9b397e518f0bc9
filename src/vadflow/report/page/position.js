// Where the page opens: at the position that it had before a reload, or at the event of `?event=`.

import { getElement } from "report/dom.js";
import { retainedNewIds } from "report/filters.js";
import { findEventById, model } from "report/model.js";
import { renderedCounts } from "report/pagination.js";
import { player } from "report/player.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { discardViewerOverlay, openViewerOverlay, urlState } from "report/url-state.js";
import { highlightSelectedEvent, restoreSelection } from "report/viewer.js";

const STORAGE_KEY = "vadflow-position";
const EVENT_PARAMETER = "event";

const notice = getElement("link-notice");
const linkedId = new URLSearchParams(location.search).get(EVENT_PARAMETER)?.trim().toLowerCase();
const savedPosition = readSavedPosition();
let isPending = true;

/** The id of the event that the page must have in order to open, or "". */
export const initialEventId = savedPosition?.eventId ?? linkedId ?? "";

function readSavedPosition() {
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") return null;
  try {
    const position = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
    const isSameUrl = position?.url === location.href;
    // A link whose event was not found is tried again.
    return isSameUrl && (position.videoName || !linkedId) ? position : null;
  } catch {
    return null; // The browser's settings can block storage.
  }
}

function savePosition() {
  if (isPending) return;
  const position = {
    url: location.href,
    eventId: selection.event?.id,
    videoName: selection.video?.name,
    time: player.time,
    scrollY,
    renderedCounts: [...renderedCounts],
    retainedNewIds: [...retainedNewIds],
  };
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(position));
  } catch {
    // A reload then starts at the top.
  }
}

/** Return whether the page has yet to open at its initial position, and has the lists for that. */
export function canOpenInitialPosition() {
  const isSearchPending =
    model.supportsVerdicts && (urlState.prompt || urlState.exampleVideo) && !model.searchLists;
  return isPending && !isSearchPending;
}

/** Restore what decides the length of the list. Call it before the list is rendered. */
export function restoreListState() {
  for (const [key, count] of savedPosition?.renderedCounts ?? []) renderedCounts.set(key, count);
  for (const id of savedPosition?.retainedNewIds ?? []) retainedNewIds.add(id);
}

/** Restore the selection and the scroll position, or open the linked event. */
export function openInitialPosition() {
  isPending = false;
  if (savedPosition) openSavedPosition(savedPosition);
  else if (linkedId) openLinkedEvent();
  if (!selection.video) discardViewerOverlay();
}

function openSavedPosition({ eventId, videoName, time, scrollY }) {
  const event = eventId && (findEventById(eventId) ?? findEventById(model.linkedEventId));
  const video = model.videos.get(videoName);
  if (event) restoreSelection({ event, time });
  else if (video) restoreSelection({ video, time });
  scrollTo(0, scrollY);
}

function openLinkedEvent() {
  const event = findEventById(model.linkedEventId || linkedId);
  if (!event) {
    const reason = model.supportsVerdicts
      ? "this history. A later scan may have removed it, or the link is for another history."
      : "this report. It may be newer than the report, or have been dismissed or merged.";
    showNotice(`The event ${linkedId} is not in ${reason}`);
    return;
  }
  if (event.id !== linkedId) model.mergedEventIds.set(event.id, linkedId);
  openViewerOverlay();
  restoreSelection({ event, isPaused: false });
  highlightSelectedEvent({ scrollToCard: true });
}

function showNotice(message) {
  notice.querySelector("p").textContent = message;
  notice.hidden = false;
}

/** Remove `?event=` once something else is open, so that the URL does not name the wrong event. */
function removeLinkFromUrl() {
  const url = new URL(location.href);
  if (!url.searchParams.has(EVENT_PARAMETER) || selection.event?.id === linkedId) return;
  url.searchParams.delete(EVENT_PARAMETER);
  history.replaceState(history.state, "", url);
}

notice.querySelector("button").onclick = () => {
  notice.hidden = true;
};
subscribe(Topic.SELECTED_BY_USER, removeLinkFromUrl);
// A phone may discard a hidden page without a pagehide event.
addEventListener("pagehide", savePosition);
document.addEventListener("visibilitychange", savePosition);
