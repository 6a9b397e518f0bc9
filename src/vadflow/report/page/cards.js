// Event cards, and paginated grids of them.

import { createElement } from "report/dom.js";
import { mediaProvider } from "report/media-provider.js";
import {
  formatScore,
  getEventStatus,
  getEventTitle,
  hasDuration,
  hasScore,
  isNewEvent,
  PARTIAL_VIDEO_WARNING,
} from "report/model.js";
import { createBoxOverlay, createStatusBadge } from "report/overlays.js";
import { createPaginatedList } from "report/pagination.js";
import { isBeingRevealed, isSelected } from "report/selection.js";
import { joinWithDots } from "report/text.js";
import { formatDuration, formatInterval, formatShortDateTime } from "report/time-format.js";
import { urlState } from "report/url-state.js";
import { openEvent } from "report/viewer.js";

// A live watch renders the list every few seconds, which is too often to request a missing image.
const MISSING_SNAPSHOT_TIMEOUT_MILLISECONDS = 60_000;

// Snapshot elements outlive their cards, so that a new ranking does not reload every image.
const snapshotCache = new Map();

/** Return a paginated grid of cards. `key` identifies the grid across renders. */
export function createCardList(key, events, pageSize) {
  return createPaginatedList({
    key,
    className: "cards",
    items: events,
    renderItem: createEventCard,
    pageSize,
    isRequired: isBeingRevealed,
  });
}

function createEventCard(event) {
  const { video, verdict } = event;
  const title = getEventTitle(event);
  const showsRank = event.rank && !urlState.view;
  const showsReason = event.listName !== "misses" && !event.reason.includes(title);
  const card = createElement(
    "button",
    "card",
    getOrCreateSnapshot(event),
    createStatusBadge(event) ?? (isNewEvent(event) && createElement("span", "badge new", "New")),
    createElement(
      "span",
      "text-row",
      createElement("b", "", showsRank ? `${event.rank}. ${title}` : title),
    ),
    showsReason && createElement("span", "muted", event.reason),
    createElement(
      "span",
      "text-row muted",
      createElement("span", "", formatEventTime(event)),
      hasScore(event) && createElement("span", "score", formatScore(event.score)),
    ),
    createElement("span", "muted", joinWithDots(video.camera, event.inFile.video)),
    event.isPartial && createElement("span", "muted", PARTIAL_VIDEO_WARNING),
    verdict?.note && createElement("span", "muted", `“${verdict.note}”`),
  );
  card.title = event.inFile.video;
  card.dataset.id = event.id;
  card.dataset.key = `card ${event.id}`;
  card.dataset.status = getEventStatus(event);
  card.classList.toggle("near-miss", event.listName === "nearMisses");
  card.classList.toggle("selected", isSelected(event));
  card.onclick = () => openEvent(event);
  return card;
}

function formatEventTime(event) {
  if (event.wallTime === null) return formatInterval(event.inFile);
  return joinWithDots(
    formatShortDateTime(event.wallTime),
    hasDuration(event) && formatDuration(event.end - event.start),
  );
}

function getOrCreateSnapshot(event) {
  const url = mediaProvider.getSnapshotUrl(event);
  const key = `${event.listName} ${event.id} ${event.frame} ${event.box} ${url}`;
  const evictLater = () =>
    setTimeout(() => snapshotCache.delete(key), MISSING_SNAPSHOT_TIMEOUT_MILLISECONDS);
  if (!snapshotCache.has(key)) snapshotCache.set(key, createSnapshot(event, url, evictLater));
  return snapshotCache.get(key);
}

function createSnapshot(event, url, onError) {
  if (event.isStatus && !event.video.hasFile)
    return createElement("span", "media-container", "No footage");
  if (!url)
    return createElement(
      "span",
      "media-container",
      event.video.hasFile ? "No snapshot" : "Features only",
    );
  const image = createElement("img", "snapshot");
  image.alt = "";
  image.draggable = false;
  const box = event.box && !event.isBoxInSnapshot ? createBoxOverlay(event.box) : null;
  const container = createElement(
    "span",
    "media-container",
    createElement("span", "media-frame", image, box),
  );
  container.style.setProperty("--aspect-ratio", event.video.aspectRatio);
  // The image stays after an error, because the app loads it again after a lost connection.
  const errorText = event.isStatus ? "No footage" : "The snapshot is missing";
  const errorMessage = createElement("span", "snapshot-error", errorText);
  image.addEventListener("load", () => {
    errorMessage.remove();
    container.classList.add("loaded");
  });
  image.addEventListener("error", () => {
    container.append(errorMessage);
    onError();
  });
  mediaProvider.loadSnapshotLazily(image, url);
  return container;
}
