// Drafts: labels and notes that were typed but are not in verdicts.csv yet.
// A draft is {text, base}, where `base` is the saved text that was displayed when typing began.
// A target is an event, or another object with an `id`, `details` and perhaps a `verdict`.

import { PersistentMap } from "server/verdict-storage.js";

export const TEXT_FIELDS = ["label", "note"];

const drafts = new PersistentMap("draft");

/** Return a key for `target`. Results of different searches may have the same id. */
export function getTargetKey({ id, details }) {
  return JSON.stringify([id, details.search ?? ""]);
}

function getDraftKey(target, field) {
  return `${field}.${getTargetKey(target)}`;
}

export function getSavedText(target, field) {
  return target.verdict?.[field] ?? "";
}

export function hasAnyDraft() {
  return drafts.size > 0;
}

export function getDraft(target, field) {
  return drafts.get(getDraftKey(target, field));
}

export function listDraftFields(target) {
  return TEXT_FIELDS.filter((field) => getDraft(target, field));
}

/** Store `text`, and keep the base of an existing draft unless `base` is given. */
export function setDraft(target, field, text, base) {
  const savedText = getSavedText(target, field);
  base ??= getDraft(target, field)?.base ?? savedText;
  if (text === savedText) deleteDraft(target, field);
  else drafts.set(getDraftKey(target, field), { text, base });
}

export function deleteDraft(target, field) {
  drafts.delete(getDraftKey(target, field));
}

/** Return the drafts' texts by field. */
export function getDraftTexts(target) {
  return Object.fromEntries(
    listDraftFields(target).map((field) => [field, getDraft(target, field).text]),
  );
}

/** Delete the drafts that equal the saved `texts`. Those that were edited since are rebased. */
export function commitDrafts(target, texts) {
  for (const [field, text] of Object.entries(texts)) {
    const draft = getDraft(target, field);
    if (draft?.text === text) deleteDraft(target, field);
    else if (draft) drafts.set(getDraftKey(target, field), { ...draft, base: text.trim() });
  }
}

/** Turn the texts of a removed `verdict` into drafts, in the fields that have none. */
export function restoreAsDrafts(target, verdict) {
  for (const field of TEXT_FIELDS) {
    if (verdict[field] && !getDraft(target, field))
      setDraft(target, field, verdict[field], getSavedText(target, field));
  }
}

export function moveDrafts(source, destination) {
  for (const field of listDraftFields(source)) {
    const { text, base } = getDraft(source, field);
    deleteDraft(source, field);
    setDraft(destination, field, text, base);
  }
}

/** Return the first field whose saved text has changed since its draft began, or undefined. */
export function findConflictingField(target) {
  if (!target.verdict) return undefined;
  return listDraftFields(target).find((field) => {
    const { text, base } = getDraft(target, field);
    return ![base, text.trim()].includes(getSavedText(target, field));
  });
}
