// The dates that the app loads. A long watch opens on its latest days, unless the URL has others.

import { getElement } from "report/dom.js";
import { model } from "report/model.js";
import { subscribe, Topic } from "report/pubsub.js";
import { formatShortDate, parseIsoDate } from "report/time-format.js";
import { navigate, readUrlParameters, urlState } from "report/url-state.js";

/** Return the request parameters for the URL's dates. They are empty for the default range. */
export function getDateParameters() {
  const { firstDate, lastDate, dateRange } = readUrlParameters();
  const dates = Object.entries({ firstDate, lastDate }).filter(
    ([, text]) => parseIsoDate(text) !== null,
  );
  return !dates.length && dateRange === "all" ? { allDates: true } : Object.fromEntries(dates);
}

/** Return the date filter as {firstDate, lastDate}, where "" leaves a side open. */
export function getDateRange() {
  const { firstDate = "", lastDate = "" } = getDateParameters();
  return { firstDate, lastDate };
}

function renderDefaultRangeNote() {
  const note = getElement("default-range");
  note.hidden = !model.defaultFirstDate || Boolean(model.searchLists) || urlState.status === "new";
  if (note.hidden) return;
  const date = formatShortDate(parseIsoDate(model.defaultFirstDate));
  note.querySelector("p").textContent = `Since ${date}, and new events`;
}

export function initializeDateRange() {
  subscribe(Topic.VIEW_RENDERED, renderDefaultRangeNote);
  getElement("show-all-dates").onclick = () => navigate({ dateRange: "all" });
}
