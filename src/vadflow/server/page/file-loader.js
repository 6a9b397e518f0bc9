// Fetching the files of a video when it is played. A month has too many to list in advance.

import { loadFiles } from "report/files.js";
import { getParts } from "report/video-time.js";
import { buildUrl, requestJson } from "server/api.js";

const LOOKAHEAD_SECONDS = 60;

// The pending request of each part. A reload replaces the parts, and so refreshes their files.
const requests = new WeakMap();

function getOrCreateRequest(part) {
  if (!requests.has(part)) {
    const request = requestJson(buildUrl("files", { video: part.name }))
      .then(({ files }) => {
        // The recording may have been joined to an earlier one since the part was loaded.
        const shift = part.start - files.find(({ name }) => name === part.name).start;
        part.files = loadFiles(files.map((file) => ({ ...file, start: file.start + shift })));
      })
      .finally(() => requests.delete(part));
    requests.set(part, request);
  }
  return requests.get(part);
}

/** Return a promise that the files near `time` are loaded, or null if they already are. */
export function fetchMissingFiles(video, time) {
  const parts = getParts(video).filter(
    ({ files, start, end }) => !files && start <= time + LOOKAHEAD_SECONDS && time <= end,
  );
  return parts.length ? Promise.all(parts.map(getOrCreateRequest)) : null;
}
