// Rendering the page. An entry module calls `setMediaProvider`, and then `loadPageData`.

import {
  createElement,
  getElement,
  preserveFocus,
  preserveScrollAnchor,
  replaceChangedChildren,
  smallScreenQuery,
} from "report/dom.js";
import { renderFilterControls } from "report/filter-controls.js";
import { getFilteredLists, retainedNewIds } from "report/filters.js";
import { findEventById, getPlaybackVideo, loadModel, model } from "report/model.js";
import { player, SKIP_SECONDS } from "report/player.js";
import { canOpenInitialPosition, openInitialPosition, restoreListState } from "report/position.js";
import { publish, subscribe, Topic } from "report/pubsub.js";
import { renderRankingView } from "report/ranking-view.js";
import { selection } from "report/selection.js";
import { registerShortcut } from "report/shortcuts.js";
import { capitalize, formatCount, joinWithDots } from "report/text.js";
import { formatDuration } from "report/time-format.js";
import { renderTimelineView } from "report/timeline-view.js";
import { isViewerOverlayOpen, navigate, readUrlState, urlState } from "report/url-state.js";
import { renderVideosView } from "report/videos-view.js";
import {
  focusSelectedItem,
  highlightSelectedEvent,
  openAdjacentEvent,
  openEvent,
  renderViewer,
  restoreSelection,
} from "report/viewer.js";

// Each renderer takes the filtered event lists, and returns {sections, orderedEvents}.
const VIEW_RENDERERS = new Map([
  ["", renderRankingView],
  ["timeline", renderTimelineView],
  ["videos", renderVideosView],
]);
// The browser restores the scroll position only after the popstate event.
const SCROLL_RESTORATION_DELAY_MILLISECONDS = 50;
// The player takes a grown video only this close to its end, because its files then load again.
const GROWTH_LOOKAHEAD_SECONDS = 30;

const viewTabs = [...getElement("view-tabs").querySelectorAll("[data-view]")];
const list = getElement("list");
let renderedZoom = "";

/**
 * Load or reload the model from the page's JSON data, and render it.
 * `hasSameEvents` says that only videos and notes have changed.
 */
export function loadPageData(data, { hasSameEvents = false } = {}) {
  const isFirstLoad = !model.scanLists;
  preserveScrollAnchor(list, () => {
    loadModel(data, hasSameEvents);
    publish(Topic.DATA_LOADED, data);
    renderHeader(data);
    renderNotes([...data.notes, ...(data.rangeNotes ?? [])]);
    renderUnreadableFiles(data.unreadable);
    if (isFirstLoad) readUrlState();
    else renderCurrentView({ keepsList: hasSameEvents && isShowingCardsOnly() });
  });
}

function isShowingCardsOnly() {
  return !getCurrentView() && selection.orderedEvents.length > 0;
}

function renderHeader({ title, fileCount, duration, isDateLimited }) {
  const eventText = formatCount(model.scanLists.events.length, "event");
  const videoText = formatCount(fileCount, "video");
  const summary = joinWithDots(
    isDateLimited ? videoText : `${eventText} in ${videoText}`,
    model.cameras.length > 1 && formatCount(model.cameras.length, "camera"),
    formatDuration(duration),
  );
  document.title = `${title} · vadflow`;
  replaceChangedChildren(getElement("title"), [title]);
  replaceChangedChildren(getElement("summary"), [fileCount ? summary : "No video yet"]);
}

function renderNotes(notes) {
  const sentences = notes.map((note) => capitalize(note).replace(/\.?$/, "."));
  getElement("notes-section").hidden = !notes.length;
  replaceChangedChildren(
    getElement("notes"),
    sentences.map((sentence) => createElement("li", "", sentence)),
  );
}

function renderUnreadableFiles(errorsByName) {
  const items = Object.entries(errorsByName).map(([name, error]) =>
    createElement("li", "", `${name}: ${error}`),
  );
  const container = getElement("unreadable");
  container.hidden = !items.length;
  container.querySelector("summary").textContent =
    `Not scanned: ${formatCount(items.length, "file")}`;
  replaceChangedChildren(container.querySelector("ul"), items);
}

/** Return the URL's view, or the ranking view if the page has no such view. */
function getCurrentView() {
  return viewTabs.some((tab) => tab.dataset.view === urlState.view) ? urlState.view : "";
}

/** Render the tabs, the filters, the list and the viewer from the model and the URL. */
export function renderCurrentView({ keepsList = false } = {}) {
  if (!model.scanLists) return;
  const view = getCurrentView();
  renderTabs(view);
  refreshSelection();
  const isOpening = canOpenInitialPosition();
  if (isOpening) restoreListState();
  if (VIEW_RENDERERS.has(view)) {
    preserveFocus(() => {
      renderFilterControls();
      if (!keepsList) renderList(VIEW_RENDERERS.get(view));
    });
    renderViewer();
  } else {
    list.replaceChildren();
    player.pause();
  }
  publish(Topic.VIEW_RENDERED);
  if (isOpening) openInitialPosition();
  if (!selection.video && VIEW_RENDERERS.has(view)) openFirstEvent();
}

/** A view without a renderer has its own section, whose id is the view's name, and no list. */
function renderTabs(view) {
  document.body.dataset.view = view;
  document.body.classList.toggle("without-list", !VIEW_RENDERERS.has(view));
  for (const tab of viewTabs) {
    const name = tab.dataset.view;
    tab.setAttribute("aria-current", name === view);
    if (!VIEW_RENDERERS.has(name)) getElement(name).hidden = name !== view;
  }
}

function openFirstEvent() {
  const { orderedEvents } = selection;
  // Beside the message that a link's event is missing, another would be mistaken for it.
  if (!orderedEvents.length || smallScreenQuery.matches || !getElement("link-notice").hidden)
    return;
  const event = orderedEvents.find(({ verdict }) => !verdict) ?? orderedEvents[0];
  openEvent(event, { isAutomatic: true });
}

/** Point the selection at the current objects, which a reload replaces. */
function refreshSelection() {
  if (!selection.video) return;
  const { event: previousEvent, video: previousVideo } = selection;
  selection.event &&= findEventById(previousEvent.id) ?? previousEvent;
  const { event } = selection;
  // Video times shift when a late file joins the recording to an earlier one.
  if (event && event.fileStart !== previousEvent.fileStart) {
    const time = player.time + event.fileStart - previousEvent.fileStart;
    restoreSelection({ event, time, isPaused: player.frameElement?.paused ?? true });
    return;
  }
  const video = event ? getPlaybackVideo(event) : model.videos.get(previousVideo.name);
  if (!event && video?.start !== previousVideo.start) return;
  if (hasGrownBeyondPlayhead(previousVideo, video)) return;
  selection.video = video;
  player.replaceVideo(video);
}

function hasGrownBeyondPlayhead(previous, video) {
  return (
    previous.fileCount > 1 &&
    video.name === previous.name &&
    video.start === previous.start &&
    video.end > previous.end &&
    Math.max(player.time, selection.event?.end ?? 0) < previous.end - GROWTH_LOOKAHEAD_SECONDS
  );
}

/** Replace the list, preserving the scroll position. */
function renderList(renderView) {
  const previousScrollY = scrollY;
  const filteredLists = getFilteredLists();
  if (urlState.status === "new") for (const { id } of filteredLists.events) retainedNewIds.add(id);
  const { sections, orderedEvents } = renderView(filteredLists);
  list.replaceChildren(...sections);
  selection.orderedEvents = orderedEvents;
  if (scrollY !== previousScrollY) scrollTo(0, previousScrollY);
}

function handleNavigation(hasUrlChanged) {
  const isViewerHidden = smallScreenQuery.matches && !isViewerOverlayOpen();
  const hasZoomChanged = urlState.zoom !== renderedZoom;
  renderedZoom = urlState.zoom;
  const hadEvent = Boolean(selection.event);
  if (isViewerHidden) player.pause();
  if (hasUrlChanged) {
    selection.index = -1;
    retainedNewIds.clear();
  }
  renderCurrentView();
  if (isViewerHidden && !hasUrlChanged && !hasZoomChanged && hadEvent) {
    setTimeout(
      () => highlightSelectedEvent({ scrollToCard: true }),
      SCROLL_RESTORATION_DELAY_MILLISECONDS,
    );
  }
}

function openAdjacentEventByKey(step) {
  openAdjacentEvent(step);
  if (!isViewerOverlayOpen()) focusSelectedItem();
}

subscribe(Topic.NAVIGATED, handleNavigation);
subscribe(Topic.RENDER_REQUESTED, () => renderCurrentView());
getElement("skip-to-player").onclick = () => getElement("viewer").focus();

for (const tab of viewTabs) {
  tab.onclick = () => {
    navigate({ view: tab.dataset.view }, { addHistoryEntry: true });
    scrollTo(0, 0);
  };
}

registerShortcut("ArrowRight", () => openAdjacentEventByKey(1), { allowsRepeat: true });
registerShortcut("ArrowLeft", () => openAdjacentEventByKey(-1), { allowsRepeat: true });
registerShortcut("j", () => player.seekBy(-SKIP_SECONDS), { allowsRepeat: true });
registerShortcut("l", () => player.seekBy(SKIP_SECONDS), { allowsRepeat: true });
registerShortcut(" ", () => player.togglePlayback());
registerShortcut("Escape", () => {
  if (isViewerOverlayOpen()) history.back();
});
