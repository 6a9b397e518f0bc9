// Keeping the page's data in sync with the server, by polling for what has changed.

import { setErrorBanner } from "report/dom.js";
import { waitUntilIdle } from "report/interaction.js";
import { clamp } from "report/math.js";
import { getAllEvents, model } from "report/model.js";
import { loadPageData } from "report/page.js";
import { initialEventId } from "report/position.js";
import { subscribe, Topic } from "report/pubsub.js";
import { buildUrl, requestJson } from "server/api.js";
import { getDateParameters } from "server/date-range.js";
import { hasSameEvents, mergeUpdate } from "server/review-data.js";

const POLL_INTERVAL_MILLISECONDS = 2000;
// A slow response means that the machine is busy, and a watch needs it more than the page does.
const MAX_POLL_TIME_FRACTION = 0.1;
const MAX_POLL_INTERVAL_MILLISECONDS = 10_000;

let data = null;
// The serialized date parameters of `data`.
let loadedDates = null;
let refreshQueue = Promise.resolve();

/** Set each event's `verdict` from `verdictsById`. The events may be loaded or still serialized. */
export function attachVerdicts(events, verdictsById) {
  for (const event of events) event.verdict = verdictsById[event.id];
}

async function refreshSearchVerdicts(searchLists) {
  const events = getAllEvents(searchLists);
  const references = events.map(({ id, details, label, inFile }) => ({
    id,
    search: details.search ?? label,
    ...inFile,
  }));
  attachVerdicts(events, await requestJson("verdicts/find", { events: references }));
}

function haveDatesChanged() {
  return JSON.stringify(getDateParameters()) !== loadedDates;
}

/** Load everything or, with `onlyIfChanged`, what has changed since the last response. */
async function loadReview(onlyIfChanged) {
  const dates = getDateParameters();
  const cursor = onlyIfChanged && !haveDatesChanged() ? data.cursor : "";
  const update = await requestJson(
    buildUrl("review", { ...dates, eventId: initialEventId, cursor }),
  );
  if (!update.cursor) return;
  if (model.searchLists && !update.changes) await refreshSearchVerdicts(model.searchLists);
  attachVerdicts([...update.events, ...update.nearMisses], update.verdicts);
  if (cursor) await waitUntilIdle();
  const previousData = data;
  data = update.changes ? mergeUpdate(previousData, update) : update;
  data.isDateLimited = Boolean(data.defaultFirstDate || dates.firstDate || dates.lastDate);
  loadedDates = JSON.stringify(dates);
  loadPageData(data, {
    hasSameEvents: Boolean(update.changes) && hasSameEvents(data, previousData),
  });
}

/** Reload the review. Calls run in sequence, so that an older response never replaces a newer. */
export function refreshReview({ onlyIfChanged = false } = {}) {
  refreshQueue = refreshQueue.then(async () => {
    try {
      await loadReview(onlyIfChanged);
      setErrorBanner(data.verdictErrors[0] ?? "");
    } catch (error) {
      setErrorBanner(error.message);
    }
  });
  return refreshQueue;
}

async function loadChangedDates() {
  if (!haveDatesChanged()) return;
  document.body.classList.add("dates-pending");
  await refreshReview({ onlyIfChanged: true });
  document.body.classList.remove("dates-pending");
}

async function pollIfVisible() {
  if (!document.hidden) await refreshReview({ onlyIfChanged: true });
}

/** Load the review, and then poll for changes for as long as the page is open. */
export async function startPolling() {
  subscribe(Topic.NAVIGATED, loadChangedDates);
  await refreshReview();
  document.addEventListener("visibilitychange", pollIfVisible);
  let delay = POLL_INTERVAL_MILLISECONDS;
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    const startTime = performance.now();
    await pollIfVisible();
    const minDelay = (performance.now() - startTime) / MAX_POLL_TIME_FRACTION;
    delay = clamp(minDelay, POLL_INTERVAL_MILLISECONDS, MAX_POLL_INTERVAL_MILLISECONDS);
  }
}
