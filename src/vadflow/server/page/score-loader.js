// Fetching score curves when they are displayed. All those of one render go in one request.

import { requestJson } from "server/api.js";

// A {version, scores} by video name. `scores` is a promise, and `version` changes as a video grows.
const scoreCache = new Map();
let pendingBatch = null;

/** Return the batch that is sent in the next microtask, as {videoNames, response}. */
function getOrCreateBatch() {
  if (!pendingBatch) {
    const videoNames = [];
    const response = Promise.resolve().then(() => {
      pendingBatch = null;
      return requestJson("quantized-scores", { videos: videoNames });
    });
    pendingBatch = { videoNames, response };
  }
  return pendingBatch;
}

/** Return a promise of the video's scores by query. A failure gives {} and is not cached. */
export function getQuantizedScores(video) {
  const { name } = video;
  const version = JSON.stringify([video.version, video.duration, video.curves]);
  if (scoreCache.get(name)?.version !== version) {
    const batch = getOrCreateBatch();
    batch.videoNames.push(name);
    const scores = batch.response.then(
      (scoresByVideo) => scoresByVideo[name] ?? {},
      () => {
        scoreCache.delete(name);
        return {};
      },
    );
    scoreCache.set(name, { version, scores });
  }
  return scoreCache.get(name).scores;
}
