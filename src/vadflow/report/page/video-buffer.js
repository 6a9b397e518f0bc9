// One of the player's video elements, and the `VideoSource` that is loaded into it.

import { TIME_TOLERANCE_SECONDS } from "report/video-time.js";

// Safari on iOS ignores `preload`, but decodes a frame after a seek to any other time than 0.
const MIN_PRELOAD_OFFSET_SECONDS = 0.001;

export class VideoBuffer {
  source = null;
  /** The option with which `source` was selected. It also applies to a retry after an error. */
  allowsEventClip = false;
  #offset = 0;

  constructor(element) {
    this.element = element;
    element.addEventListener("loadedmetadata", () => {
      // Safari may drop a seek that precedes the metadata.
      if (!this.hasFrame && !element.seeking)
        element.currentTime = Math.max(this.#offset, MIN_PRELOAD_OFFSET_SECONDS);
    });
  }

  get hasFrame() {
    return this.element.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA;
  }

  /** Load `source` unless it is loaded already, and seek to the video time `time`. */
  loadSource(source, time) {
    if (this.source?.url !== source.url) {
      this.element.src = source.url;
      this.element.load();
    }
    this.source = source;
    this.#offset = Math.max(time - source.start, 0);
    if (Math.abs(this.element.currentTime - this.#offset) > TIME_TOLERANCE_SECONDS)
      this.element.currentTime = this.#offset;
  }

  unloadSource() {
    this.source = null;
    this.element.removeAttribute("src");
    this.element.load();
  }

  setPoster(url) {
    if (url) this.element.poster = url;
    else this.element.removeAttribute("poster");
  }

  /** Call it during a user gesture. Safari permits playback and sound for each element separately. */
  authorizePlayback() {
    this.element.play().catch(() => {});
    this.element.pause();
  }
}
