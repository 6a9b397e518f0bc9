// Requests that change verdicts, and the undo stack. They run in sequence, in the order of input.

import { requestJson } from "server/api.js";
import { cacheVerdict, getCurrentTarget } from "server/verdict-cache.js";
import {
  commitDrafts,
  findConflictingField,
  getDraft,
  getDraftTexts,
  restoreAsDrafts,
} from "server/verdict-drafts.js";

// A {target, previousVerdict, changes, onUndone} for each edit. `changes` is the server's record.
const undoStack = [];
let queue = Promise.resolve();

function enqueue(operation) {
  const result = queue.then(operation);
  queue = result.catch(() => {});
  return result;
}

function createConflictError(columns) {
  return new Error(`The ${columns.join(" and the ")} changed in another tab or in verdicts.csv.`);
}

/** Display the verdict in an edit's response, and make the edit undoable. Throw on a conflict. */
function applyResponse(target, previousVerdict, { verdict, changes, conflicts }, onUndone) {
  if (changes.length) undoStack.push({ target, previousVerdict, changes, onUndone });
  cacheVerdict(target, verdict ?? undefined);
  if (conflicts.length) throw createConflictError(conflicts);
}

/** Send the drafts of `target`, and `isTruePositive` unless it is undefined. */
async function sendEdit(target, isTruePositive) {
  const { id, inFile, details, verdict } = target;
  const texts = getDraftTexts(target);
  const expected = Object.fromEntries(
    Object.keys(texts).map((field) => [field, verdict ? getDraft(target, field).base : ""]),
  );
  if (isTruePositive !== undefined) expected.isTruePositive = verdict?.isTruePositive ?? null;
  const response = await requestJson("verdicts/add", {
    ...inFile,
    ...texts,
    eventId: id,
    search: details.search,
    rule: details.rule,
    rowKey: verdict?.rowKey,
    isTruePositive,
    expected,
  });
  if (!response.conflicts.length) commitDrafts(target, texts);
  applyResponse(target, verdict, response);
}

export function saveVerdict(target, isTruePositive) {
  return enqueue(() => sendEdit(getCurrentTarget(target), isTruePositive));
}

/** Return whether `target` has a verdict, and drafts that can be saved to it. */
export function hasSavableDrafts(target) {
  const hasDrafts = Object.keys(getDraftTexts(target)).length > 0;
  return hasDrafts && Boolean(target.verdict) && !findConflictingField(target);
}

/** Save the drafts of `target`, and resolve to whether it had any that could be saved. */
export function saveDrafts(target) {
  return enqueue(async () => {
    const currentTarget = getCurrentTarget(target);
    if (!hasSavableDrafts(currentTarget)) return false;
    await sendEdit(currentTarget);
    return true;
  });
}

/**
 * Save `interval` as real, with the drafts of `draftTarget`. Resolve to a target that stands for it
 * until a reload has listed its event.
 */
export function saveIncident(interval, draftTarget, onUndone) {
  return enqueue(async () => {
    const texts = getDraftTexts(draftTarget);
    const response = await requestJson("verdicts/mark", { ...interval, ...texts });
    const { rowKey, video, start, end } = response.verdict;
    const incident = { id: rowKey, details: {}, inFile: { video, start, end } };
    if (!response.conflicts.length) commitDrafts(draftTarget, texts);
    applyResponse(incident, undefined, response, onUndone);
    return incident;
  });
}

export function clearVerdict(target) {
  return enqueue(async () => {
    const { verdict } = getCurrentTarget(target);
    if (!verdict) return;
    const { rowKey, isTruePositive, label, note } = verdict;
    const expected = { isTruePositive, label, note };
    applyResponse(target, verdict, await requestJson("verdicts/remove", { rowKey, expected }));
    restoreAsDrafts(target, verdict);
  });
}

export function canUndo() {
  return undoStack.length > 0;
}

/** Revert the last edit, and resolve to its target. An edit that has a conflict is discarded. */
export function undoLastEdit() {
  return enqueue(async () => {
    if (!canUndo()) return null;
    const { target, previousVerdict, changes, onUndone } = undoStack.at(-1);
    const { conflicts } = await requestJson("verdicts/undo", { changes });
    undoStack.pop();
    const { verdict } = getCurrentTarget(target);
    cacheVerdict(target, conflicts.length ? verdict : previousVerdict);
    if (conflicts.length) throw createConflictError(conflicts);
    const addedTexts = changes.find(({ before }) => before === null)?.after;
    if (onUndone) onUndone(addedTexts ?? {});
    else if (addedTexts && !previousVerdict) restoreAsDrafts(target, addedTexts);
    return getCurrentTarget(target);
  });
}
