// Text search and "More like this". The query is in the URL fragment, so Back leaves its results.

import { getElement } from "report/dom.js";
import { findFile } from "report/files.js";
import { EMPTY_FILTERS } from "report/filters.js";
import { addVideos, loadEventLists, model } from "report/model.js";
import { renderCurrentView } from "report/page.js";
import { player } from "report/player.js";
import { subscribe, Topic } from "report/pubsub.js";
import { clearSelection, selection } from "report/selection.js";
import { registerShortcut } from "report/shortcuts.js";
import { capitalize, joinWithDots } from "report/text.js";
import { formatPreciseTimecode, formatShortDate, parseIsoDate } from "report/time-format.js";
import { navigate, urlState } from "report/url-state.js";
import { requestJson } from "server/api.js";
import { getDateRange } from "server/date-range.js";
import { attachVerdicts } from "server/sync.js";

const EMPTY_QUERY = { prompt: "", exampleVideo: "", exampleTime: "" };

const promptInput = getElement("search-prompt");
const statusText = getElement("search-status");
// The serialized query whose results are displayed or requested, or null if it must run again.
let currentQueryKey = "";
// It lets the response to an earlier request be discarded, even if that had the same query.
let requestCount = 0;

/** Return the URL's search with its camera and dates, or null if there is none. */
function getUrlQuery() {
  const { prompt, exampleVideo, exampleTime, camera } = urlState;
  if (!prompt && !exampleVideo) return null;
  const { firstDate, lastDate } = getDateRange();
  const target = prompt ? { prompt } : { video: exampleVideo, time: exampleTime };
  return { ...target, camera, firstDate: firstDate || null, lastDate: lastDate || null };
}

/** Start or leave a search. The camera and the dates stay, and the other filters are cleared. */
function navigateToSearch(changes) {
  const { camera, firstDate, lastDate } = urlState;
  const state = { ...EMPTY_FILTERS, camera, firstDate, lastDate, ...EMPTY_QUERY, ...changes };
  const isRepeated = Object.keys(EMPTY_QUERY).every((key) => state[key] === urlState[key]);
  // A repeated search may find new footage.
  if (getUrlQuery()) currentQueryKey = null;
  navigate(state, { addHistoryEntry: !isRepeated });
  scrollTo(0, 0);
}

/** Display `searchLists`, or the scan's lists if it is null. */
function setSearchLists(searchLists) {
  model.searchLists = searchLists;
  player.pause();
  clearSelection(); // The selected event belongs to the lists that were replaced.
  renderCurrentView();
}

function describeQuery({ prompt, video, time, camera, firstDate, lastDate }) {
  const describeDate = (prefix, text) => text && `${prefix} ${formatShortDate(parseIsoDate(text))}`;
  return joinWithDots(
    prompt ? `“${prompt}”` : `moments like ${video} at ${formatPreciseTimecode(Number(time))}`,
    camera,
    describeDate("from", firstDate),
    describeDate("to", lastDate),
  );
}

/** `state` is "pending", "failed" or "done". */
function renderStatus(state, text) {
  document.body.classList.toggle("search-pending", state === "pending");
  document.body.classList.toggle("search-failed", state === "failed");
  getElement("search-banner").hidden = !text;
  statusText.textContent = text;
}

function showResults(query, results) {
  const description = describeQuery(query);
  renderStatus("done", query.prompt ? `Results for ${description}` : capitalize(description));
  attachVerdicts([...results.events, ...results.nearMisses], results.verdicts);
  // A result may lie in a video that the page does not list, or in footage that it has yet to load.
  for (const video of results.videos) {
    const loadedVideo = model.videos.get(video.name);
    if (loadedVideo?.version !== video.version || loadedVideo?.duration < video.duration)
      model.videos.delete(video.name);
  }
  addVideos(results.videos);
  setSearchLists({ ...loadEventLists(results), videos: results.videos });
}

/** An empty list would read as a search that found nothing, so the events are listed instead. */
function showFailure(query, error) {
  renderStatus("failed", `The search for ${describeQuery(query)} failed. ${error.message}`);
  if (model.searchLists) setSearchLists(null);
}

/** Run the URL's query, or leave the search results if it has none. */
async function applyUrlQuery() {
  const query = getUrlQuery();
  const queryKey = query ? JSON.stringify(query) : "";
  if (queryKey === currentQueryKey) return;
  currentQueryKey = queryKey;
  requestCount += 1;
  const requestNumber = requestCount;
  promptInput.value = urlState.prompt;
  if (!query) {
    renderStatus("done", "");
    setSearchLists(null);
    return;
  }

  renderStatus("pending", `Searching for ${describeQuery(query)}…`);
  try {
    const results = await requestJson(query.prompt ? "search/text" : "search/similar", query);
    if (requestNumber === requestCount) showResults(query, results);
  } catch (error) {
    if (requestNumber === requestCount) showFailure(query, error);
  }
}

function repeatSearch() {
  currentQueryKey = null;
  applyUrlQuery();
}

/** Search by example: the selected event or, without an event, the displayed frame. */
function searchSimilar() {
  const { video, event } = selection;
  if (!video) return;
  const file = findFile(video, player.time) ?? video;
  const example = event?.inFile ?? { video: file.name, peak: Math.max(player.time - file.start, 0) };
  navigateToSearch({ view: "", exampleVideo: example.video, exampleTime: example.peak.toFixed(3) });
}

export function initializeSearch() {
  subscribe(Topic.NAVIGATED, applyUrlQuery);
  getElement("search-form").onsubmit = (submitEvent) => {
    submitEvent.preventDefault();
    promptInput.blur();
    navigateToSearch({ view: "", prompt: promptInput.value.trim() });
  };
  getElement("exit-search").onclick = () => navigateToSearch({});
  getElement("repeat-search").onclick = repeatSearch;
  getElement("search-similar").onclick = searchSimilar;
  registerShortcut("m", searchSimilar);
  registerShortcut("/", () => promptInput.focus());
}
