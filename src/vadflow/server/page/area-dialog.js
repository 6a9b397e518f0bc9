// The dialog that edits one camera's masks ("ignored areas") and zones.

import { createElement, getElement } from "report/dom.js";
import { formatPercent } from "report/text.js";
import { requestJson } from "server/api.js";
import { AreaDraft } from "server/area-draft.js";
import {
  createPolygon,
  discardUnfinishedPolygon,
  finishPolygon,
  getUnfinishedPolygon,
  initializeDrawing,
} from "server/area-drawing.js";
import { renderCameraImage } from "server/area-image.js";
import { createZoneItem, renderRuleExample } from "server/area-zones.js";
import { renderMaskPreview } from "server/mask-preview.js";
import { refreshReview } from "server/sync.js";
import { showToast } from "server/toast.js";

const dialog = getElement("area-dialog");
const cameraSelect = getElement("area-camera");
const modeButtons = dialog.querySelectorAll("button[data-mode]");
const errorText = getElement("area-error");

// The draft of each camera. Saving sends all of them, so changing the camera loses nothing.
let drafts = new Map();
let draft = null;
let selectedZone;
// The zone whose polygon the next one replaces, or null.
let redrawnZone = null;

function isZoneMode() {
  return dialog.dataset.mode === "zones";
}

function setError(message) {
  errorText.textContent = message;
  errorText.hidden = !message;
}

function createZoneLabel({ name, polygon }) {
  const label = createElement("span", "", name);
  const getMean = (axis) => polygon.reduce((sum, point) => sum + point[axis], 0) / polygon.length;
  Object.assign(label.style, { left: formatPercent(getMean(0)), top: formatPercent(getMean(1)) });
  return label;
}

function renderShapes() {
  const createZonePolygon = (zone) => {
    const element = createPolygon(zone.polygon, "zone");
    element.classList.toggle("configured", zone.isConfigured);
    element.classList.toggle("highlighted", isZoneMode() && zone === selectedZone);
    return element;
  };
  getElement("area-shapes").replaceChildren(
    ...draft.masks.map((mask) => createPolygon(mask, "mask")),
    ...draft.zones.map(createZonePolygon),
  );
  getElement("zone-labels").replaceChildren(...draft.zones.map(createZoneLabel));
  getElement("zone-hint").textContent = redrawnZone ? `Draw “${redrawnZone.name}” again.` : "";
  renderRuleExample(draft.camera, selectedZone);
}

function renderHiddenEvents() {
  if (isZoneMode()) return;
  // Saving closes the unfinished polygon.
  renderMaskPreview(draft.camera, [...draft.masks, getUnfinishedPolygon()].filter(Boolean));
}

function createRemoveMaskButton(_mask, index) {
  const button = createElement("button", "", `Remove area ${index + 1}`);
  const setHighlighted = (isHighlighted) =>
    getElement("area-shapes").children[index]?.classList.toggle("highlighted", isHighlighted);
  button.onpointerenter = button.onfocus = () => setHighlighted(true);
  button.onpointerleave = button.onblur = () => setHighlighted(false);
  button.onclick = () => {
    draft.masks.splice(index, 1);
    renderDialog();
    getElement("area-surface").focus();
  };
  return button;
}

const zoneActions = {
  onSelect(zone) {
    selectedZone = zone;
    renderShapes();
  },
  onRedraw(zone) {
    selectedZone = redrawnZone = zone;
    discardUnfinishedPolygon();
    renderShapes();
    getElement("area-surface").focus();
  },
  onRemove(zone) {
    draft.zones.splice(draft.zones.indexOf(zone), 1);
    selectedZone = draft.zones.at(-1);
    redrawnZone = null;
    renderDialog();
    getElement("area-surface").focus();
  },
};

function renderDialog() {
  getElement("mask-list").replaceChildren(...draft.masks.map(createRemoveMaskButton));
  getElement("zone-list").replaceChildren(
    ...draft.zones.map((zone) => createZoneItem(zone, zoneActions)),
  );
  renderShapes();
  renderHiddenEvents();
}

function addPolygon(polygon) {
  const isNewZone = isZoneMode() && !redrawnZone;
  if (isNewZone) selectedZone = draft.addZone(polygon);
  else if (redrawnZone) redrawnZone.polygon = polygon;
  else draft.masks.push(polygon);
  redrawnZone = null;
  renderDialog();
  if (!isNewZone) return;
  const nameInput = getElement("zone-list").lastChild.querySelector("input");
  nameInput.focus();
  nameInput.select();
}

/** Edit the masks or the zones of `camera`. An unfinished polygon stays with the previous ones. */
function showAreas(camera, mode) {
  finishPolygon();
  discardUnfinishedPolygon();
  const previousDraft = draft;
  draft = drafts.get(camera);
  selectedZone = draft.zones.at(-1);
  redrawnZone = null;
  cameraSelect.value = camera;
  dialog.dataset.mode = mode;
  for (const button of modeButtons) button.setAttribute("aria-pressed", button.dataset.mode === mode);
  if (draft !== previousDraft) renderCameraImage(camera);
  renderDialog();
}

/** Open the dialog on `camera`. `cameraAreas` is from the `areas` route, and `mode` a data-mode. */
export function openAreaDialog(cameraAreas, camera, mode) {
  drafts = new Map(cameraAreas.map((areas) => [areas.camera, new AreaDraft(areas)]));
  cameraSelect.replaceChildren(...[...drafts.keys()].map((name) => new Option(name, name)));
  discardUnfinishedPolygon();
  setError("");
  showAreas(drafts.has(camera) ? camera : cameraAreas[0].camera, mode);
  dialog.showModal();
}

async function saveDraft(changedDraft) {
  const nameError = changedDraft.findNameError();
  if (nameError) throw new Error(nameError);
  await requestJson("areas", { camera: changedDraft.camera, ...changedDraft.getChanges() });
  // If another camera's draft then fails, later edits of this one count from what is saved now.
  drafts.set(changedDraft.camera, new AreaDraft(changedDraft));
}

async function saveAreas() {
  finishPolygon();
  setError("");
  for (const changedDraft of [...drafts.values()].filter(({ hasChanges }) => hasChanges)) {
    try {
      await saveDraft(changedDraft);
    } catch (error) {
      showAreas(changedDraft.camera, dialog.dataset.mode);
      setError(`Not saved. ${error.message}`);
      errorText.scrollIntoView({ block: "nearest" });
      return;
    }
  }
  dialog.close();
  showToast("The areas are saved.");
  refreshReview();
}

/** Escape and a phone's Back gesture are too easy to trigger for them to discard changes. */
function handleCancelRequest(cancelEvent) {
  if (![...drafts.values()].some(({ hasChanges }) => hasChanges)) return;
  cancelEvent.preventDefault();
  setError("There are unsaved changes. Choose Save or Cancel.");
}

export function initializeAreaDialog() {
  initializeDrawing({ onPolygon: addPolygon, onDraftChange: renderHiddenEvents });
  cameraSelect.onchange = () => showAreas(cameraSelect.value, dialog.dataset.mode);
  for (const button of modeButtons)
    button.onclick = () => showAreas(draft.camera, button.dataset.mode);
  dialog.oncancel = handleCancelRequest;
  getElement("cancel-areas").onclick = () => dialog.close();
  getElement("save-areas").onclick = saveAreas;
}
