// "Since I last looked". The server stores which events have been seen, so all devices agree.

import { getElement } from "report/dom.js";
import { matchesFiltersExceptStatus, retainedNewIds } from "report/filters.js";
import { isNewEvent, model } from "report/model.js";
import { renderCurrentView } from "report/page.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { formatCount } from "report/text.js";
import { urlState } from "report/url-state.js";
import { requestJson } from "server/api.js";
import { refreshReview } from "server/sync.js";
import { showToast } from "server/toast.js";

// An event that an arrow key only passes stays new.
const MIN_OPEN_MILLISECONDS = 1000;

const markButton = getElement("mark-seen");
const undoButton = getElement("undo-seen");
let markedIds = [];
let timeoutId;

function getListedNewEvents() {
  return model.scanLists.events.filter(isNewEvent).filter(matchesFiltersExceptStatus);
}

function renderBar() {
  const bar = getElement("new-events");
  bar.hidden = urlState.status !== "new" || Boolean(model.searchLists);
  if (bar.hidden) {
    markedIds = [];
    return;
  }
  const count = getListedNewEvents().length;
  bar.querySelector("p").textContent =
    count || !markedIds.length
      ? `${formatCount(count, "event")} since you last looked`
      : `${formatCount(markedIds.length, "event")} marked as seen`;
  markButton.hidden = !count && !retainedNewIds.size;
  undoButton.hidden = !markButton.hidden || !markedIds.length;
}

/** Store the state of exactly `eventIds`, so that an event that has just arrived stays new. */
async function setSeen(eventIds, isSeen) {
  try {
    await requestJson("seen", { eventIds, isSeen });
  } catch (error) {
    showToast(`Not saved. ${error.message}`, { isError: true });
    return;
  }
  await refreshReview();
  markedIds = isSeen ? eventIds : [];
  retainedNewIds.clear();
  renderCurrentView();
  (isSeen ? undoButton : markButton).focus();
}

function scheduleMarkAsSeen() {
  const { event } = selection;
  clearTimeout(timeoutId);
  if (!event?.isUnseen) return;
  timeoutId = setTimeout(async () => {
    if (selection.event?.id !== event.id || document.hidden) return;
    // After a failure the event stays new, and the poll reports a lost connection.
    await requestJson("seen", { eventIds: [event.id] }).catch(() => {});
  }, MIN_OPEN_MILLISECONDS);
}

export function initializeUnseenEvents() {
  subscribe(Topic.VIEW_RENDERED, renderBar);
  subscribe(Topic.SELECTED_BY_USER, scheduleMarkAsSeen);
  // The page opens the first event paused. A link's event plays by itself, and must stay new.
  const handlePlay = () => {
    if (selection.event?.id !== model.linkedEventId) scheduleMarkAsSeen();
  };
  getElement("player-frame").addEventListener("play", handlePlay, { capture: true });
  markButton.onclick = () =>
    setSeen(
      getListedNewEvents().map(({ id }) => id),
      true,
    );
  undoButton.onclick = () => setSeen(markedIds, false);
}
