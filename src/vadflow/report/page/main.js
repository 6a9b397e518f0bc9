// The static report's entry module. Its media are the original files and pregenerated clips.

import { createElement, getElement, setErrorBanner } from "report/dom.js";
import { findFile } from "report/files.js";
import { setMediaProvider } from "report/media-provider.js";
import { loadPageData } from "report/page.js";

const VIDEOS_MOVED_MESSAGE =
  "The videos are not where this report expects them. Move or copy the report and the videos together.";

const data = JSON.parse(getElement("data").textContent);
const haveVideosMoved = probeVideos(data.probeUrls);

/** @type {import("report/media-provider.js").MediaProvider} */
const staticMediaProvider = {
  fetchMissingFiles: () => null,

  getSources(video, time) {
    const { start, end, originalUrl } = findFile(video, time) ?? {};
    return originalUrl ? [{ start, end, url: originalUrl, isOriginal: true }] : [];
  },

  async getPlaybackError(video, time, failedUrl) {
    const file = findFile(video, time);
    if (!video.hasFile) return "There is no video file, only features.";
    if (failedUrl && failedUrl !== file?.originalUrl)
      return "This clip is missing. Keep the report with the directories beside it.";
    if (failedUrl && (await haveVideosMoved)) return VIDEOS_MOVED_MESSAGE;
    if (!file)
      return "The report links only the latest files and those of events. To see more, use vadflow review.";
    if (file.isPlayable)
      return "The video no longer exists. Only the clips of its events were saved.";
    const contents = video.clips.length
      ? "only the best events of this video"
      : "no copy of this video";
    return (
      `Browsers cannot play this format, and the report contains ${contents}. ` +
      "To see more, use vadflow review or a video player."
    );
  },

  async getQuantizedScores(video) {
    return Object.fromEntries(
      Object.entries(video.curves).map(([query, curve]) => [query, curve.quantizedScores]),
    );
  },

  getSnapshotUrl(event) {
    return event.snapshotUrl;
  },

  loadSnapshotLazily(image, url) {
    image.loading = "lazy";
    image.src = url;
  },
};

function canLoadVideo(url) {
  return new Promise((resolve) => {
    const element = createElement("video");
    element.onloadedmetadata = () => resolve(true);
    element.onerror = () => resolve(false);
    element.preload = "metadata";
    element.src = url;
  });
}

/** Return whether the report was moved without its videos. `urls` existed when it was written. */
async function probeVideos(urls) {
  for (const url of urls) {
    if (await canLoadVideo(url)) return false;
  }
  return urls.length > 0;
}

setMediaProvider(staticMediaProvider);
loadPageData(data);
if (await haveVideosMoved) setErrorBanner(VIDEOS_MOVED_MESSAGE);
