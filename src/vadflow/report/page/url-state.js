// The view, the filters, the zoom and the search. They are stored only in the URL fragment, so that
// Back and Reload keep them consistent with the list.
// The history entry also records whether the viewer is open as an overlay on a small screen.

import { getElement, smallScreenQuery } from "report/dom.js";
import { resetPagination } from "report/pagination.js";
import { publish, Topic } from "report/pubsub.js";

// The fragment's parameter for each key of `urlState`. Bookmarks depend on the parameter names.
const PARAMETER_NAMES = {
  view: "view",
  status: "status",
  label: "label",
  object: "object",
  camera: "camera",
  firstDate: "from",
  lastDate: "to",
  dateRange: "dates",
  zoom: "zoom",
  videoName: "name",
  minScore: "least",
  prompt: "find",
  exampleVideo: "like",
  exampleTime: "at",
};

/** The fragment's values, as strings. An absent parameter is "". Change them with `navigate`. */
export const urlState = {};

export function isViewerOverlayOpen() {
  return Boolean(history.state?.isViewerOpen);
}

/** Return the fragment's values by key, which `urlState` has only once the data is loaded. */
export function readUrlParameters() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(
    Object.entries(PARAMETER_NAMES).map(([key, name]) => [key, parameters.get(name) ?? ""]),
  );
}

/** Update `urlState` from the fragment, and publish `Topic.NAVIGATED`. */
export function readUrlState() {
  const values = readUrlParameters();
  const hasChanged = Object.keys(values).some(
    (key) => key !== "zoom" && urlState[key] !== values[key],
  );
  Object.assign(urlState, values);
  renderViewerOverlay();
  if (hasChanged) resetPagination();
  publish(Topic.NAVIGATED, hasChanged);
}

/** Apply `changes` to the fragment. With `addHistoryEntry`, Back returns to the current state. */
export function navigate(changes, { addHistoryEntry = false } = {}) {
  const parameters = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...urlState, ...changes })) {
    if (value !== "") parameters.set(PARAMETER_NAMES[key], value);
  }
  // The overlay's history entry is replaced, so that Back does not reopen the overlay.
  if (addHistoryEntry && !isViewerOverlayOpen()) history.pushState(null, "", `#${parameters}`);
  else history.replaceState(null, "", `#${parameters}`);
  readUrlState();
}

/** On a small screen, open the viewer over the list. Back closes it. */
export function openViewerOverlay() {
  if (!smallScreenQuery.matches || isViewerOverlayOpen()) return;
  history.pushState({ isViewerOpen: true }, "");
  renderViewerOverlay();
}

/** Close an overlay that has nothing to show, without leaving its history entry. */
export function discardViewerOverlay() {
  history.replaceState(null, "");
  renderViewerOverlay();
}

/** Show or hide the overlay. The focus moves into it, and cannot reach the list behind it. */
function renderViewerOverlay() {
  const isOpen = isViewerOverlayOpen() && smallScreenQuery.matches;
  const wasOpen = document.body.classList.contains("viewer-open");
  document.body.classList.toggle("viewer-open", isOpen);
  for (const element of document.querySelectorAll("header, main")) element.inert = isOpen;
  if (isOpen && !wasOpen) getElement("viewer").focus({ preventScroll: true });
}

smallScreenQuery.addEventListener("change", renderViewerOverlay);
addEventListener("popstate", readUrlState);
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) readUrlState();
});
