// The "By rank" view: cards in descending order of score.

import { createCardList } from "report/cards.js";
import { createSection } from "report/dom.js";
import { createEmptyState } from "report/filter-controls.js";
import { getActiveLists, getAllEvents, model } from "report/model.js";
import { formatInteger } from "report/text.js";

const CARDS_PER_PAGE = 60;

function getEmptyMessage() {
  if (model.searchLists) return "Nothing stands out for this search.";
  return model.videos.size ? "Nothing was found." : "There are no videos yet.";
}

export function renderRankingView(filteredLists) {
  const { events, misses } = filteredLists;
  const totalCount = getActiveLists().events.length;
  const countPrefix =
    events.length < totalCount
      ? `${formatInteger(events.length)} of ${formatInteger(totalCount)}, `
      : "";
  const eventsTitle = model.searchLists ? "Matches" : "Events";
  const sections = [];
  const addCardSection = (listName, title, subtitle) => {
    const items = filteredLists[listName];
    if (items.length)
      sections.push(
        createSection(title, subtitle, createCardList(listName, items, CARDS_PER_PAGE)),
      );
  };

  addCardSection("events", eventsTitle, `${countPrefix}best first`);
  if (!events.length && !misses.length) {
    sections.push(createSection(eventsTitle, "", createEmptyState(getEmptyMessage())));
  }
  addCardSection("misses", "Misses", "annotated events that were not detected");
  addCardSection(
    "nearMisses",
    "Closest other moments",
    "these did not pass the threshold, so they are not events",
  );
  return { sections, orderedEvents: getAllEvents(filteredLists) };
}
