// The filter form and the status buttons. Each form field is named after its key in `urlState`.

import { createElement, getElement } from "report/dom.js";
import {
  EMPTY_FILTERS,
  getDateBounds,
  getEventLabels,
  hasActiveFilter,
  matchesFiltersExceptStatus,
  matchesLabelFilter,
} from "report/filters.js";
import {
  formatScore,
  getActiveLists,
  getAllEvents,
  getEventStatus,
  hasScore,
  isNewEvent,
  model,
} from "report/model.js";
import { compareNatural, formatInteger } from "report/text.js";
import { navigate, urlState } from "report/url-state.js";

const VERDICT_STATUS_LABELS = { new: "New", open: "To review", real: "Real", false: "False" };
const OUTCOME_STATUS_LABELS = { hit: "Hits", miss: "Misses", "false alarm": "False alarms" };

const form = getElement("filters");
const fields = form.elements;
const toggleButton = getElement("toggle-filters");
// The distinct formatted scores in ascending order. The slider's value is an index into them.
let sliderScores = [];

export function renderFilterControls() {
  const lists = getActiveLists();
  const queries = model.searchLists ? [] : model.scoreRanges.keys();
  const events = getAllEvents(lists);
  renderSelect(fields.label, [...events.flatMap(getEventLabels), ...queries]);
  renderSelect(
    fields.object,
    events.flatMap((event) => event.objects),
    1,
  );
  renderSelect(fields.camera, model.cameras);
  renderDateInputs();
  if (fields.videoName.value !== urlState.videoName) fields.videoName.value = urlState.videoName;
  renderScoreSlider(lists.events);
  renderStatusButtons(lists);
  const activeCount = Object.keys(EMPTY_FILTERS).filter(
    (key) => fields[key] && urlState[key],
  ).length;
  toggleButton.textContent = activeCount ? `Filter (${activeCount})` : "Filter";
  toggleButton.classList.toggle("active", activeCount > 0);
  getElement("clear-filters").hidden = !activeCount;
}

/** Return the placeholder for an empty list. `unfilteredMessage` applies if no filter is active. */
export function createEmptyState(unfilteredMessage) {
  if (!hasActiveFilter()) return createElement("p", "empty-state", unfilteredMessage);
  const clearButton = createElement("button", "show-more", "Show everything");
  clearButton.onclick = () => navigate(EMPTY_FILTERS);
  clearButton.dataset.key = "show everything";
  return createElement("div", "empty-state", getNoMatchMessage(), clearButton);
}

function getNoMatchMessage() {
  const { events } = getActiveLists();
  const [start, end] = getDateBounds();
  if (start >= end) return "The From date is after the To date.";
  if (urlState.status === "new" && !events.some(isNewEvent))
    return "Nothing is new since you last looked.";
  if (urlState.status === "open" && events.every((event) => event.verdict))
    return "Every event has been reviewed.";
  return "Nothing matches these filters.";
}

function renderDateInputs() {
  const hasDates = model.videos.values().some((video) => video.wallStart !== null);
  for (const input of [fields.firstDate, fields.lastDate]) {
    const value = urlState[input.name];
    if (input.value !== value) input.value = value;
    // The inputs stay while they are edited, although the chosen dates may have no video.
    if (hasDates || value) input.parentElement.hidden = false;
  }
}

/** Fill `select` with the distinct `values`. It is hidden with fewer than `minOptionCount`. */
function renderSelect(select, values, minOptionCount = 2) {
  const selectedValue = urlState[select.name];
  const options = [...new Set([...values, selectedValue])].filter(Boolean).sort(compareNatural);
  // Replacing unchanged options would disturb an open dropdown.
  const optionsKey = JSON.stringify(options);
  if (select.dataset.optionsKey !== optionsKey) {
    select.replaceChildren(
      new Option("All", ""),
      ...options.map((value) => new Option(value, value)),
    );
    select.dataset.optionsKey = optionsKey;
  }
  select.value = selectedValue;
  select.parentElement.hidden = options.length < minOptionCount && !select.value;
}

function renderScoreSlider(events) {
  const { minScore } = urlState;
  const slider = fields.minScore;
  const scores = events
    .filter((event) => hasScore(event) && matchesLabelFilter(event))
    .map((event) => formatScore(event.score));
  sliderScores = [...new Set(scores)].sort((a, b) => a - b);
  slider.max = Math.max(sliderScores.length - 1, 1);
  slider.value =
    minScore === "" ? 0 : sliderScores.filter((score) => score < Number(minScore)).length;
  slider.parentElement.hidden = sliderScores.length < 2 && minScore === "";
  fields.minScoreText.value = minScore || (sliderScores[0] ?? "");
}

function getStatusLabels(lists) {
  if (model.supportsVerdicts) return VERDICT_STATUS_LABELS;
  return getAllEvents(lists).some((event) => event.outcome) ? OUTCOME_STATUS_LABELS : {};
}

function renderStatusButtons(lists) {
  const events = [...lists.events, ...lists.misses].filter(matchesFiltersExceptStatus);
  const eventsByStatus = Map.groupBy(events, getEventStatus).set("new", events.filter(isNewEvent));
  const buttons = Object.entries(getStatusLabels(lists)).map(([status, label]) =>
    createStatusButton(status, label, eventsByStatus.get(status)?.length ?? 0),
  );
  const container = getElement("statuses");
  container.hidden = !buttons.length;
  container.replaceChildren(createStatusButton("", "All", events.length), ...buttons);
}

function createStatusButton(status, label, count) {
  const button = createElement(
    "button",
    "",
    `${label} `,
    createElement("b", "", formatInteger(count)),
  );
  button.setAttribute("aria-pressed", urlState.status === status);
  button.onclick = () => navigate({ status });
  button.dataset.key = `status ${status}`;
  if (status) button.dataset.status = status;
  if (status === "new") {
    button.title = "Since you last looked";
    button.classList.toggle("highlighted", count > 0);
  }
  return button;
}

form.oninput = ({ target }) => {
  if (target === fields.minScore) {
    navigate({ minScore: target.valueAsNumber ? (sliderScores[target.value] ?? "") : "" });
  } else {
    navigate({ [target.name]: target.value });
  }
};
form.onsubmit = (submitEvent) => submitEvent.preventDefault();
getElement("clear-filters").onclick = () => navigate({ ...EMPTY_FILTERS, status: urlState.status });
toggleButton.onclick = ({ target }) => {
  target.setAttribute("aria-expanded", document.body.classList.toggle("filters-open"));
  scrollTo(0, 0);
};
