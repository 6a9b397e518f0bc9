// The cameras' masks and zones: their overlay on the player, and the buttons that edit them.

import { getElement } from "report/dom.js";
import { player } from "report/player.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { urlState } from "report/url-state.js";
import { requestJson } from "server/api.js";
import { initializeAreaDialog, openAreaDialog } from "server/area-dialog.js";
import { createPolygon } from "server/area-drawing.js";
import { showToast } from "server/toast.js";

// A {camera, masks, zones} for each camera.
let cameraAreas = [];

function renderPlayerOverlay() {
  const areas = cameraAreas.find(({ camera }) => camera === selection.video?.camera);
  getElement("mask-overlay").replaceChildren(
    ...(areas?.masks ?? []).map((mask) => createPolygon(mask, "mask")),
    ...(areas?.zones ?? []).map(({ polygon }) => createPolygon(polygon, "zone")),
  );
}

async function loadAreas() {
  ({ cameras: cameraAreas } = await requestJson("areas"));
  renderPlayerOverlay();
}

async function editAreas(camera, mode) {
  player.pause();
  try {
    await loadAreas();
  } catch (error) {
    showToast(error.message, { isError: true });
    return;
  }
  if (cameraAreas.length) openAreaDialog(cameraAreas, camera, mode);
  else showToast("There is no camera yet. One appears with its first footage.");
}

export function initializeAreas() {
  initializeAreaDialog();
  getElement("edit-masks").onclick = () => editAreas(selection.video.camera, "masks");
  getElement("edit-areas").onclick = () =>
    editAreas(urlState.camera || selection.video?.camera, "zones");
  // The page's own poll reports a lost connection.
  subscribe(Topic.DATA_LOADED, () => loadAreas().catch(() => {}));
  subscribe(Topic.VIEWER_RENDERED, renderPlayerOverlay);
}
