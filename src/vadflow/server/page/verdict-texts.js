// The label and note fields. Each keystroke is stored as a draft, which is saved when the field
// loses focus, when another event opens, or once the server responds again.

import { getElement } from "report/dom.js";
import { subscribe, Topic } from "report/pubsub.js";
import { showToast } from "server/toast.js";
import { listLoadedEvents } from "server/verdict-cache.js";
import {
  deleteDraft,
  findConflictingField,
  getDraft,
  getSavedText,
  getTargetKey,
  hasAnyDraft,
  listDraftFields,
  setDraft,
  TEXT_FIELDS,
} from "server/verdict-drafts.js";
import { hasSavableDrafts, saveDrafts } from "server/verdict-requests.js";

const RETRY_INTERVAL_MILLISECONDS = 5000;
const SEPARATORS = { label: "|", note: "\n" };

const inputs = { label: getElement("verdict-label"), note: getElement("verdict-note") };
// The target whose texts the inputs display.
let displayedTarget = null;
let isRetrying = false;

export function isEditingText() {
  return Object.values(inputs).includes(document.activeElement);
}

async function saveAndReport(target) {
  if (!target || !hasSavableDrafts(target)) return;
  try {
    if (await saveDrafts(target)) showToast("Saved.");
  } catch (error) {
    showToast(`Not saved. Your text is kept in this browser. ${error.message}`, { isError: true });
  }
  renderDraftStatus();
}

/** Save every draft whose event has a verdict. `excludedTarget` is still being edited. */
export async function saveAllDrafts(excludedTarget = null) {
  if (!hasAnyDraft()) return false;
  const targets = [displayedTarget, ...listLoadedEvents()].filter(
    (target) => target?.verdict && target.id !== excludedTarget?.id && hasSavableDrafts(target),
  );
  return (await Promise.all(targets.map(saveDrafts))).includes(true);
}

async function retryDrafts() {
  if (isRetrying) return;
  isRetrying = true;
  try {
    if (await saveAllDrafts(isEditingText() ? displayedTarget : null)) showToast("Saved.");
  } catch {
    // The draft's status line already says that it is not saved, and the next retry follows.
  } finally {
    isRetrying = false;
  }
}

/** Display the texts of `target`, and save the drafts of the target that it replaces. */
export function renderTextInputs(target) {
  const previousTarget = displayedTarget;
  displayedTarget = target;
  if (previousTarget && getTargetKey(previousTarget) !== getTargetKey(target))
    saveAndReport(previousTarget);
  for (const field of TEXT_FIELDS) {
    const text = getDraft(target, field)?.text ?? getSavedText(target, field);
    if (inputs[field].value !== text) inputs[field].value = text;
  }
  resizeNoteInput();
  renderDraftStatus();
}

/** Fit the note's height to its text, including wrapped lines. */
function resizeNoteInput() {
  const { note } = inputs;
  note.style.height = "";
  if (note.value && note.scrollHeight > note.clientHeight)
    note.style.height = `${note.scrollHeight + note.offsetHeight - note.clientHeight}px`;
}

function renderDraftStatus() {
  const field = findConflictingField(displayedTarget);
  getElement("verdict-conflict").hidden = !field;
  if (field) {
    getElement("conflict-message").textContent =
      `Your ${field} is not saved, because another tab or an editor changed it to:`;
    getElement("conflict-text").textContent = getSavedText(displayedTarget, field) || "(empty)";
  }
  const status = getElement("draft-status");
  status.hidden = Boolean(field) || !listDraftFields(displayedTarget).length;
  status.textContent = displayedTarget.verdict
    ? "Not saved yet. The text is kept in this browser."
    : "The text is kept in this browser, and is saved with the verdict.";
}

/** Save `mergeTexts(savedText, draftText, separator)` instead of the conflicting draft. */
function resolveConflict(mergeTexts) {
  const target = displayedTarget;
  const field = findConflictingField(target);
  if (!field) return;
  const savedText = getSavedText(target, field);
  const text = mergeTexts(savedText, getDraft(target, field).text, SEPARATORS[field]);
  deleteDraft(target, field);
  setDraft(target, field, text);
  renderTextInputs(target);
  if (text === savedText) showToast(`The saved ${field} is kept.`);
  else saveAndReport(target);
}

function handleKey(keyEvent) {
  const { key, target, isComposing, ctrlKey, metaKey } = keyEvent;
  const isSubmit = key === "Enter" && (target === inputs.label || ctrlKey || metaKey);
  if ((key === "Escape" || isSubmit) && !isComposing) target.blur();
}

export function initializeTextInputs() {
  for (const [field, input] of Object.entries(inputs)) {
    input.oninput = () => {
      if (!displayedTarget) return;
      setDraft(displayedTarget, field, input.value);
      resizeNoteInput();
      renderDraftStatus();
    };
    input.onblur = () => saveAndReport(displayedTarget);
    input.onkeydown = handleKey;
  }
  getElement("keep-both").onclick = () =>
    resolveConflict((saved, draft, separator) => [saved, draft].filter(Boolean).join(separator));
  getElement("keep-mine").onclick = () => resolveConflict((saved, draft) => draft);
  getElement("keep-saved").onclick = () => resolveConflict((saved) => saved);
  subscribe(Topic.DATA_LOADED, () => setTimeout(retryDrafts));
  addEventListener("online", retryDrafts);
  setInterval(retryDrafts, RETRY_INTERVAL_MILLISECONDS);
}
