// Playing a video by its video time, from whichever source files contain that time.

import { getElement } from "report/dom.js";
import { findFile } from "report/files.js";
import { clamp } from "report/math.js";
import { mediaProvider } from "report/media-provider.js";
import { publish, Topic } from "report/pubsub.js";
import { VideoBuffer } from "report/video-buffer.js";
import {
  getPlaybackStart,
  skipGap,
  TIME_TOLERANCE_SECONDS,
  toRecordedTime,
  toVideoTime,
} from "report/video-time.js";

export const SKIP_SECONDS = 5;
const PLAYBACK_RATES = [1, 2, 4, 0.5];
// A time this close to a video's end counts as the end.
const END_MARGIN_SECONDS = 0.05;
const MIN_SKIPPED_GAP_SECONDS = 0.1;
const RECONNECT_DELAY_MILLISECONDS = 2000;
const CONNECTION_LOST_MESSAGE = "The server does not respond. Playback resumes when it does.";

/**
 * A double-buffered player. The standby buffer preloads the source that follows the active one. It
 * lies underneath, so after a swap its last frame stays visible until the active one has a frame.
 */
class Player {
  #active;
  #standby;
  #video = null;
  /** A newer version of `#video`, which replaces it once its files are loaded. */
  #pendingVideo = null;
  #event = null;
  #time = 0;
  #isPaused = true;
  /** Whether playback has stopped without the user asking, and should continue when it can. */
  #isInterrupted = false;
  #isDisconnected = false;
  #playbackRate = 1;
  #failedUrls = new Set();
  /** The failed URLs that the server could serve afterwards. Each gets one more attempt. */
  #retriedUrls = new Set();
  /** Incremented by each seek, so that the error message of an earlier one can be discarded. */
  #seekCount = 0;

  constructor(videoElements) {
    [this.#active, this.#standby] = [...videoElements].map((element) => new VideoBuffer(element));
    this.#addListeners(this.#active);
    this.#addListeners(this.#standby);
  }

  /** The current video time, in seconds. */
  get time() {
    return this.#time;
  }

  /** The video element that displays the current frame, or null if no frame is loaded. */
  get frameElement() {
    return this.#active.hasFrame ? this.#active.element : null;
  }

  /** Load `video` at `time`. An `event` provides the poster, and a clip to fall back on. */
  open(video, time, { event = null, isPaused = false } = {}) {
    const isContinuation = !event && this.#video?.next?.name === video.name;
    this.#video = video;
    this.#pendingVideo = null;
    this.#event = event;
    this.#isPaused = isPaused;
    if (!isContinuation) {
      this.#standby.unloadSource();
      this.#active.unloadSource();
    }
    this.#active.setPoster(event && mediaProvider.getSnapshotUrl(event));
    getElement("player-surface").style.setProperty("--aspect-ratio", video.aspectRatio);
    this.#restartAt(time, { allowsEventClip: true });
  }

  /** Continue in `video`, a newer version of the open one that may have grown. */
  async replaceVideo(video) {
    if (!this.#video || video === (this.#pendingVideo ?? this.#video)) return;
    this.#pendingVideo = video;
    // A failure is reported when playback needs the files.
    await mediaProvider.fetchMissingFiles(video, this.#time)?.catch(() => {});
    if (video !== this.#pendingVideo) return;
    this.#adoptPendingVideo();
    const { source, hasFrame } = this.#active;
    const file = source?.version && findFile(video, source.start);
    if (file && file.version !== source.version) this.#loadTime(this.#time);
    else if (hasFrame) this.#preloadNextSource();
    publish(Topic.TIME_UPDATED, this.#time);
  }

  seek(time) {
    if (this.#video) this.#restartAt(time);
  }

  /** Seek by `seconds` of recorded time, which may be negative. */
  seekBy(seconds) {
    if (!this.#video) return;
    const recordedTime = Math.max(toRecordedTime(this.#video, this.#time) + seconds, 0);
    this.#restartAt(toVideoTime(this.#video, recordedTime));
  }

  pause() {
    this.#isInterrupted = false;
    this.#setPaused(true);
  }

  /** Pause or resume. If playback has ended or failed, restart the event or the source. */
  togglePlayback() {
    if (!this.#video) return;
    this.#standby.authorizePlayback();
    const { source, element } = this.#active;
    if (!this.#isPaused || (source && !element.ended)) {
      this.#setPaused(!this.#isPaused);
      return;
    }
    this.#isPaused = false;
    this.#restartAt(this.#getRestartTime(), { allowsEventClip: true });
  }

  /** Switch to the next of `PLAYBACK_RATES`, and return it. */
  cyclePlaybackRate() {
    const index = PLAYBACK_RATES.indexOf(this.#playbackRate);
    this.#playbackRate = PLAYBACK_RATES[(index + 1) % PLAYBACK_RATES.length];
    this.#active.element.playbackRate = this.#playbackRate;
    return this.#playbackRate;
  }

  /** Mute or unmute, and return whether the sound is now on. */
  toggleSound() {
    const isMuted = !this.#active.element.muted;
    this.#active.element.muted = isMuted;
    this.#standby.element.muted = isMuted;
    this.#standby.authorizePlayback();
    return !isMuted;
  }

  #addListeners(buffer) {
    const listenWhileActive = (type, listener) =>
      buffer.element.addEventListener(type, () => {
        if (buffer === this.#active && buffer.source) listener();
      });
    listenWhileActive("timeupdate", () => this.#handleTimeUpdate());
    listenWhileActive("ended", () => this.#handleSourceEnded());
    listenWhileActive("waiting", () => setBuffering(true));
    // Safari on iOS may load nothing more until playback starts.
    listenWhileActive("suspend", () => this.#isPaused && setBuffering(false));
    listenWhileActive("canplay", () => this.#handleReady());
    listenWhileActive("playing", () => this.#handleReady());
    buffer.element.addEventListener("error", () => this.#handleSourceError(buffer));
  }

  /** Return the first of `sources` that has not failed and satisfies `predicate`. */
  #findUsableSource(sources, predicate) {
    return sources.find((source) => !this.#failedUrls.has(source.url) && predicate(source));
  }

  #findSourceAt(time) {
    return this.#findUsableSource(
      [...mediaProvider.getSources(this.#video, time), ...this.#video.clips],
      ({ start, end }) =>
        start - TIME_TOLERANCE_SECONDS <= time && time < end - TIME_TOLERANCE_SECONDS,
    );
  }

  #adoptPendingVideo() {
    this.#video = this.#pendingVideo ?? this.#video;
    this.#pendingVideo = null;
  }

  #forgetFailedUrls() {
    this.#failedUrls.clear();
    this.#retriedUrls.clear();
  }

  #getRestartTime() {
    if (this.#isDisconnected) return this.#time;
    if (this.#event) return getPlaybackStart(this.#event, this.#video);
    return this.#active.source?.start ?? this.#time;
  }

  /** Seek at the user's request. If nothing is playable, every failed source gets a new attempt. */
  #restartAt(time, options) {
    this.#adoptPendingVideo();
    if (!this.#active.source) this.#forgetFailedUrls();
    this.#isInterrupted = false;
    this.#isDisconnected = false;
    setMessage("");
    this.#loadTime(time, options);
  }

  /** Seek to `time`. With `allowsEventClip`, a clip of the event's peak is the fallback source. */
  #loadTime(time, options = {}) {
    this.#seekCount += 1;
    const { start, end } = this.#video;
    this.#time = skipGap(this.#video, clamp(time, start, Math.max(end - END_MARGIN_SECONDS, start)));
    const pendingFiles = this.#fetchFilesIfNeeded(this.#time);
    if (pendingFiles) this.#retryWhenLoaded(pendingFiles, options);
    else if (!this.#loadUsableSource(options)) this.#handleMissingSource(options);
    publish(Topic.TIME_UPDATED, this.#time);
  }

  /** Return a promise of the file at `time`, or null if nothing needs to be awaited. */
  #fetchFilesIfNeeded(time) {
    // At the end of a part, `findFile` returns that part's last file.
    const isLoaded = time < findFile(this.#video, time)?.end - TIME_TOLERANCE_SECONDS;
    return isLoaded ? null : mediaProvider.fetchMissingFiles(this.#video, time);
  }

  /** Load the best source for the current time, and return whether there is one. */
  #loadUsableSource({ allowsEventClip = false }) {
    let source = this.#findSourceAt(this.#time);
    if (!source && allowsEventClip && this.#event) {
      source = this.#findEventSource();
      if (source) this.#time = Math.max(source.start, this.#video.start);
    }
    if (!source) return false;
    const wouldDiscardFrame = this.#active.hasFrame && this.#active.source?.url !== source.url;
    if (wouldDiscardFrame || this.#standby.source?.url === source.url) this.#swapBuffers();
    this.#active.allowsEventClip = allowsEventClip;
    this.#active.loadSource(source, this.#time);
    setBuffering(!this.#active.hasFrame);
    this.#setPaused(this.#isPaused);
    if (this.#active.hasFrame) {
      this.#clearFailure();
      this.#preloadNextSource();
    }
    return true;
  }

  /** Return the event's own file if its lead-in lies in a missing one, else a clip of its peak. */
  #findEventSource() {
    const { fileStart, peak } = this.#event;
    return (
      (this.#time < fileStart && this.#findSourceAt(fileStart)) ||
      this.#findUsableSource(this.#video.clips, ({ start, end }) => start <= peak && peak <= end)
    );
  }

  async #retryWhenLoaded(pendingFiles, options) {
    const seekCount = this.#seekCount;
    this.#detachActiveSource();
    setBuffering(true);
    try {
      await pendingFiles;
      if (seekCount === this.#seekCount) this.#loadTime(this.#time, options);
    } catch (error) {
      if (seekCount !== this.#seekCount) return;
      if (mediaProvider.isConnectionError?.(error)) this.#retryWhenReconnected(options);
      // A saved clip outlives the video's files.
      else if (!this.#loadUsableSource(options)) this.#showFailure(error.message);
    }
  }

  /** Every source of the current time has failed. Retry if the connection was the cause. */
  async #handleMissingSource(options) {
    const seekCount = this.#seekCount;
    const failedUrl = [...this.#failedUrls].at(-1);
    this.#detachActiveSource();
    const canProbe = Boolean(failedUrl && mediaProvider.probeUrl);
    const error = canProbe && (await mediaProvider.probeUrl(failedUrl).catch((cause) => cause));
    if (seekCount !== this.#seekCount) return;
    if (error && mediaProvider.isConnectionError(error)) {
      this.#retryWhenReconnected(options);
    } else if (canProbe && !this.#retriedUrls.has(failedUrl)) {
      // The other sources may have failed only while the connection was lost.
      this.#retriedUrls.add(failedUrl);
      this.#failedUrls.clear();
      this.#loadTime(this.#time, options);
    } else {
      const message = await mediaProvider.getPlaybackError(this.#video, this.#time, failedUrl);
      if (seekCount === this.#seekCount) this.#showFailure(message);
    }
  }

  #retryWhenReconnected(options) {
    const seekCount = this.#seekCount;
    this.#isInterrupted ||= !this.#isPaused;
    this.#showFailure(CONNECTION_LOST_MESSAGE);
    this.#isDisconnected = true;
    setTimeout(() => {
      if (seekCount !== this.#seekCount) return;
      this.#forgetFailedUrls();
      this.#loadTime(this.#time, options);
    }, RECONNECT_DELAY_MILLISECONDS);
  }

  #showFailure(message) {
    // The frame of another time would be mistaken for the footage at this one.
    const isFrameCurrent = Math.abs(this.#standby.source?.end - this.#time) < END_MARGIN_SECONDS;
    if (!isFrameCurrent) this.#standby.unloadSource();
    this.#isDisconnected = false;
    setBuffering(false);
    this.#setPaused(true);
    setMessage(message);
  }

  #clearFailure() {
    this.#isDisconnected = false;
    setMessage("");
    if (this.#isInterrupted) this.#setPaused(false);
    this.#isInterrupted = false;
  }

  /** Stop the active source, and leave its last frame visible. */
  #detachActiveSource() {
    if (this.#active.hasFrame) this.#swapBuffers();
    this.#active.unloadSource();
  }

  #swapBuffers() {
    [this.#active, this.#standby] = [this.#standby, this.#active];
    this.#standby.element.pause();
    this.#standby.setPoster(null);
    this.#standby.element.classList.remove("active");
    this.#active.element.classList.add("active");
  }

  /** Return the video time that follows the active source, or null at the end of the video. */
  #getNextSourceTime() {
    const time = skipGap(this.#video, this.#active.source.end);
    return time < this.#video.end - END_MARGIN_SECONDS ? time : null;
  }

  #preloadNextSource() {
    const time = this.#getNextSourceTime();
    if (time === null) return;
    // This also fetches the files of the next part, well before they are needed.
    const pendingFiles = mediaProvider.fetchMissingFiles(this.#video, time);
    pendingFiles?.then(
      () => this.#active.hasFrame && this.#preloadNextSource(),
      () => {},
    );
    if (this.#fetchFilesIfNeeded(time)) return;
    const source = this.#findSourceAt(time);
    if (source && source.url !== this.#standby.source?.url) this.#standby.loadSource(source, time);
  }

  #setPaused(isPaused) {
    const { source, element } = this.#active;
    this.#isPaused = isPaused || !source;
    getElement("play-pause").setAttribute("aria-label", this.#isPaused ? "Play" : "Pause");
    getElement("sound").hidden = !source?.isOriginal;
    element.playbackRate = this.#playbackRate;
    if (this.#isPaused) element.pause();
    else element.play().catch((error) => this.#handlePlayRejection(error));
  }

  /** A later seek also rejects `play`, and a broken source also fires the error event. */
  #handlePlayRejection(error) {
    // Safari in Low Power Mode plays only after a tap, even without sound.
    if (error.name !== "NotAllowedError") return;
    setBuffering(false);
    this.#setPaused(true);
  }

  #handleReady() {
    setBuffering(false);
    this.#clearFailure();
    this.#preloadNextSource();
    publish(Topic.PLAYER_READY);
  }

  #handleTimeUpdate() {
    const { source, element, hasFrame } = this.#active;
    if (!hasFrame || element.seeking) return;
    this.#time = Math.min(source.start + element.currentTime, source.end);
    const resumeTime = skipGap(this.#video, this.#time);
    if (resumeTime > this.#time + MIN_SKIPPED_GAP_SECONDS && resumeTime < source.end)
      this.#loadTime(this.#time);
    else publish(Topic.TIME_UPDATED, this.#time);
  }

  #handleSourceEnded() {
    const time = this.#getNextSourceTime();
    if (time === null) {
      this.#setPaused(true);
      publish(Topic.VIDEO_ENDED);
    } else {
      this.#loadTime(time);
    }
  }

  /** Exclude the failed source, and try the next one for the same time. */
  #handleSourceError(buffer) {
    if (!buffer.source) return;
    this.#failedUrls.add(buffer.source.url);
    buffer.unloadSource();
    if (buffer === this.#active)
      this.#loadTime(this.#time, { allowsEventClip: buffer.allowsEventClip });
    else if (this.#active.hasFrame) this.#preloadNextSource();
  }
}

function setBuffering(isBuffering) {
  getElement("player-surface").classList.toggle("buffering", isBuffering);
}

function setMessage(message) {
  getElement("player-message").textContent = message;
}

export const player = new Player(getElement("player-frame").querySelectorAll("video"));

getElement("play-pause").onclick = () => player.togglePlayback();
getElement("skip-backward").onclick = () => player.seekBy(-SKIP_SECONDS);
getElement("skip-forward").onclick = () => player.seekBy(SKIP_SECONDS);
getElement("speed").onclick = () => {
  getElement("speed").textContent = `${player.cyclePlaybackRate()}×`;
};
getElement("sound").onclick = () =>
  getElement("sound").setAttribute("aria-pressed", player.toggleSound());
getElement("fullscreen").hidden = !document.fullscreenEnabled;
getElement("fullscreen").onclick = () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else getElement("player").requestFullscreen();
};
