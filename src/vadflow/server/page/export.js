// Downloading event clips as a zip file.

import { createElement, getElement } from "report/dom.js";
import { model } from "report/model.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { sendRequest } from "server/api.js";
import { showToast } from "server/toast.js";
import { saveAllDrafts } from "server/verdict-texts.js";

const EXPORT_FILENAME = "vadflow-export.zip";
const OBJECT_URL_LIFETIME_MILLISECONDS = 60_000;

function downloadBlob(blob, filename) {
  const link = createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = filename;
  document.body.append(link);
  link.click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MILLISECONDS);
}

/** Export `eventIds`, or everything marked real if it is empty. `button` is disabled meanwhile. */
async function exportEvents(button, eventIds) {
  button.disabled = true;
  showToast("Exporting the clips…", { isPersistent: true });
  try {
    await saveAllDrafts(); // The export must have a note that was just typed.
    const response = await sendRequest("export", { eventIds });
    downloadBlob(await response.blob(), EXPORT_FILENAME);
    showToast("The export is in your downloads.");
  } catch (error) {
    showToast(error.message, { isError: true });
  } finally {
    button.disabled = false;
  }
}

export function initializeExport() {
  const allButton = getElement("export-all");
  const selectedButton = getElement("export-selected");
  allButton.onclick = () => exportEvents(allButton, []);
  selectedButton.onclick = () => exportEvents(selectedButton, [selection.event.id]);
  // The history has no ids for search results. They are exported by marking them real.
  subscribe(Topic.VIEWER_RENDERED, () => {
    selectedButton.hidden = !selection.event || Boolean(model.searchLists);
  });
}
