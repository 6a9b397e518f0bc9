// The mask editor's list of the events that its unsaved areas would hide.

import { createElement, getElement } from "report/dom.js";
import { getEventTitle, model } from "report/model.js";
import { createBoxOverlay } from "report/overlays.js";
import { capitalize, formatCount, formatInteger, joinWithDots } from "report/text.js";
import { formatInterval, formatShortDateTime } from "report/time-format.js";
import { requestJson } from "server/api.js";
import { getDateRange } from "server/date-range.js";

const MAX_LISTED_EVENTS = 100;

// It lets the response to an earlier request be discarded.
let requestCount = 0;

function createListItem(event) {
  const { wallTime, inFile } = event;
  const time = wallTime === null ? formatInterval(inFile) : formatShortDateTime(wallTime);
  return createElement("li", "", joinWithDots(capitalize(getEventTitle(event)), time, inFile.video));
}

function renderEvents(summary, events = []) {
  const listedEvents = events.slice(0, MAX_LISTED_EVENTS);
  const items = listedEvents.map(createListItem);
  const omittedCount = events.length - listedEvents.length;
  if (omittedCount) items.push(createElement("li", "", `and ${formatInteger(omittedCount)} more`));
  getElement("mask-preview-summary").textContent = summary;
  getElement("mask-preview").replaceChildren(...items);
  getElement("mask-boxes").replaceChildren(...listedEvents.map(({ box }) => createBoxOverlay(box)));
}

/** Ask the server which events `polygons` would hide, and list them and outline their boxes. */
export async function renderMaskPreview(camera, polygons) {
  requestCount += 1;
  const requestNumber = requestCount;
  renderEvents("Checking which events would be hidden…");
  const events = model.scanLists.events.filter(({ box, video }) => box && video.camera === camera);
  const isDateLimited = model.defaultFirstDate || Object.values(getDateRange()).some(Boolean);
  try {
    const eventIds = events.map(({ id }) => id);
    const { hiddenEventIds } = await requestJson("masks/preview", { camera, polygons, eventIds });
    if (requestNumber !== requestCount) return;
    const hiddenIds = new Set(hiddenEventIds);
    const count = hiddenIds.size ? formatCount(hiddenIds.size, "event") : "no event";
    const scope = isDateLimited ? " in the displayed dates" : "";
    renderEvents(
      `Saving hides ${count}${scope}. Events marked real always stay.`,
      events.filter(({ id }) => hiddenIds.has(id)),
    );
  } catch (error) {
    if (requestNumber === requestCount) renderEvents(error.message);
  }
}
