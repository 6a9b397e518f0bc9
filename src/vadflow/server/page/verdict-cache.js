// Verdicts that the server has confirmed, but that the loaded review may not include yet.
// A response that was already in transit during a save would otherwise revert it on the page.

import { getAllEvents, model } from "report/model.js";
import { publish, subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { refreshReview } from "server/sync.js";
import { getTargetKey } from "server/verdict-drafts.js";

// A {target, verdict, loadedVerdict} by target key.
const entries = new Map();

export function listLoadedEvents() {
  return [model.scanLists, model.searchLists].filter(Boolean).flatMap(getAllEvents);
}

function findLoadedEvents(target) {
  const key = getTargetKey(target);
  return listLoadedEvents().filter(
    (event) => event.id === target.id && getTargetKey(event) === key,
  );
}

/** Return the object that stands for `target` now, because a reload replaces the events. */
export function getCurrentTarget(target) {
  return findLoadedEvents(target).at(-1) ?? target;
}

function assignVerdict(target, verdict) {
  const isSelected = selection.event && getTargetKey(selection.event) === getTargetKey(target);
  for (const event of [target, ...findLoadedEvents(target)]) event.verdict = verdict;
  if (isSelected) selection.event.verdict = verdict;
}

/** Display `verdict`, which may be undefined, on `target` until the next reload has finished. */
export async function cacheVerdict(target, verdict) {
  const key = getTargetKey(target);
  const entry = { target, verdict, loadedVerdict: verdict };
  entries.set(key, entry);
  assignVerdict(target, verdict);
  publish(Topic.RENDER_REQUESTED);
  await refreshReview();
  if (entries.get(key) !== entry) return;
  entries.delete(key);
  if (JSON.stringify(entry.loadedVerdict) === JSON.stringify(verdict)) return;
  assignVerdict(target, entry.loadedVerdict);
  publish(Topic.RENDER_REQUESTED);
}

subscribe(Topic.DATA_LOADED, () => {
  for (const entry of entries.values()) {
    entry.loadedVerdict = getCurrentTarget(entry.target).verdict;
    assignVerdict(entry.target, entry.verdict);
  }
});
