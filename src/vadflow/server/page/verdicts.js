// The verdict form's buttons and shortcuts. A verdict is shown once it is saved.

import { getElement } from "report/dom.js";
import { getActiveLists } from "report/model.js";
import { subscribe, Topic } from "report/pubsub.js";
import { isSelected, selection } from "report/selection.js";
import { registerShortcut } from "report/shortcuts.js";
import { compareNatural, formatInteger } from "report/text.js";
import { openEvent } from "report/viewer.js";
import { showToast } from "server/toast.js";
import {
  cancelMark,
  getFormTarget,
  hasMark,
  markEndAndSave,
  markStart,
  NEW_INCIDENT,
  renderMarkControls,
  saveNewIncident,
} from "server/verdict-marks.js";
import { canUndo, clearVerdict, saveVerdict, undoLastEdit } from "server/verdict-requests.js";
import { initializeTextInputs, isEditingText, renderTextInputs } from "server/verdict-texts.js";

// The judged event stays open this long, so that a second tap or key press cannot reach the next.
const ADVANCE_DELAY_MILLISECONDS = 500;

const form = getElement("verdict-form");
const realButton = getElement("mark-real");
const falseButton = getElement("mark-false");
const undoButton = getElement("undo");
const clearButton = getElement("clear-verdict");

// The keys of the operations that are running.
const runningOperations = new Set();
// It is incremented by each operation, which thereby cancels an earlier one's advance.
let operationCount = 0;

/** Run `operation`, unless one with the same `key` is running. */
async function runOnce(key, failureText, operation) {
  if (runningOperations.has(key)) return;
  runningOperations.add(key);
  operationCount += 1;
  form.setAttribute("aria-busy", true);
  try {
    await operation();
  } catch (error) {
    showToast(`${failureText} ${error.message}`, { isError: true });
  } finally {
    runningOperations.delete(key);
    renderVerdictForm();
    form.setAttribute("aria-busy", runningOperations.size > 0);
  }
}

function waitForAdvanceDelay() {
  return new Promise((resolve) => setTimeout(resolve, ADVANCE_DELAY_MILLISECONDS));
}

/** Return the list's best event without a verdict. Those in `skippedIds` come last. */
function findNextUnreviewedEvent(listName, skippedIds) {
  const unreviewed = selection.orderedEvents.filter(
    (event) => !event.verdict && event.listName === listName,
  );
  return unreviewed.find((event) => !skippedIds.has(event.id)) ?? unreviewed[0];
}

/** Save a verdict on the form's target, and open the next unreviewed event. */
function markTarget(isTruePositive) {
  const target = getFormTarget();
  if (target === NEW_INCIDENT && isTruePositive) saveIncidentOnce(saveNewIncident);
  if (!target || target === NEW_INCIDENT) return;
  const { orderedEvents, index } = selection;
  const skippedIds = new Set(orderedEvents.slice(0, Math.max(index, 0)).map(({ id }) => id));
  const message = `Saved as ${isTruePositive ? "real" : "false"}.`;
  runOnce(`${isTruePositive} ${target.id}`, "Not saved.", async () => {
    const operationNumber = operationCount;
    const delay = waitForAdvanceDelay();
    await saveVerdict(target, isTruePositive);
    showToast(message);
    await delay;
    const isIdle = operationNumber === operationCount && !isEditingText();
    if (!isIdle || !isSelected(target) || getFormTarget() === NEW_INCIDENT) return;
    const nextEvent = findNextUnreviewedEvent(target.listName, skippedIds);
    if (nextEvent) openEvent(nextEvent);
    else showToast(`${message} That was the last one in this list.`);
  });
}

function saveIncidentOnce(save) {
  runOnce("incident", "Not saved.", async () => {
    const delay = waitForAdvanceDelay();
    await save();
    showToast("Saved as an incident.");
    renderVerdictForm();
    await delay;
  });
}

function startIncident() {
  if (!selection.video) return;
  markStart();
  renderVerdictForm();
}

function endIncident() {
  if (hasMark()) saveIncidentOnce(markEndAndSave);
  else if (selection.video && !runningOperations.size) showToast("Mark the start first.");
}

function undoLastChange() {
  runOnce("undo", "Not undone.", async () => {
    const target = await undoLastEdit();
    if (!target) return;
    showToast("Undone.");
    if (target.video) openEvent(target);
  });
}

function clearTargetVerdict() {
  const target = getFormTarget();
  runOnce("clear", "Not cleared.", async () => {
    await clearVerdict(target);
    showToast("The verdict is cleared.");
  });
}

function renderVerdictForm() {
  const target = getFormTarget();
  if (!target) return;
  falseButton.disabled = target === NEW_INCIDENT;
  realButton.setAttribute("aria-pressed", target.verdict?.isTruePositive === true);
  falseButton.setAttribute("aria-pressed", target.verdict?.isTruePositive === false);
  undoButton.disabled = !canUndo();
  clearButton.hidden = !target.verdict;
  renderProgress();
  renderTextInputs(target);
  renderMarkControls(target);
}

function renderProgress() {
  const { events } = getActiveLists();
  const unreviewedCount = events.filter((event) => !event.verdict).length;
  const progressBar = getElement("progress");
  progressBar.max = Math.max(events.length, 1);
  progressBar.value = events.length - unreviewedCount;
  getElement("unreviewed-count").textContent = unreviewedCount
    ? `${formatInteger(unreviewedCount)} left to review`
    : "Nothing left to review";
}

function renderLabelSuggestions({ verdicts }) {
  const labels = Object.values(verdicts).map((verdict) => verdict.label);
  const suggestions = [...new Set(labels)].filter(Boolean).sort(compareNatural);
  getElement("label-suggestions").replaceChildren(...suggestions.map((label) => new Option(label)));
}

/** Run `action` on the shortcut `key`, and on a click that is not the second of a double click. */
function bindAction(button, key, action) {
  button.onclick = ({ detail }) => {
    if (detail < 2) action();
  };
  // Holding Enter on a focused button would click it repeatedly.
  button.onkeydown = (keyEvent) => {
    if (keyEvent.key === "Enter" && keyEvent.repeat) keyEvent.preventDefault();
  };
  if (key) registerShortcut(key, action);
}

export function initializeVerdictForm() {
  subscribe(Topic.VIEWER_RENDERED, renderVerdictForm);
  subscribe(Topic.DATA_LOADED, renderLabelSuggestions);
  initializeTextInputs();
  bindAction(realButton, "r", () => markTarget(true));
  bindAction(falseButton, "f", () => markTarget(false));
  bindAction(undoButton, "u", undoLastChange);
  // Quick taps count as a double click, and each must revert one more change.
  undoButton.onclick = undoLastChange;
  bindAction(clearButton, null, clearTargetVerdict);
  bindAction(getElement("mark-start"), "i", startIncident);
  bindAction(getElement("mark-end"), "o", endIncident);
  bindAction(getElement("cancel-mark"), null, () => {
    cancelMark();
    renderVerdictForm();
  });
  form.onsubmit = (submitEvent) => submitEvent.preventDefault();
  registerShortcut("n", () => getElement("verdict-note").focus());
}
