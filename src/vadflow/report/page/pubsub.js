// Synchronous publish/subscribe, by which a module notifies the modules that import it.

export const Topic = Object.freeze({
  /** The model has been loaded. The payload is the page's JSON data. */
  DATA_LOADED: "data-loaded",
  /** The URL fragment has been read. The payload is whether the view or a filter changed. */
  NAVIGATED: "navigated",
  /** The list must be rendered again. */
  RENDER_REQUESTED: "render-requested",
  /** The current view has been rendered. */
  VIEW_RENDERED: "view-rendered",
  /** The user has opened an event or a time, as opposed to a link, a reload or the page itself. */
  SELECTED_BY_USER: "selected-by-user",
  /** The viewer has been rendered with a selected video. */
  VIEWER_RENDERED: "viewer-rendered",
  /** The playback position has changed. The payload is the video time in seconds. */
  TIME_UPDATED: "time-updated",
  /** The player has a frame to display. */
  PLAYER_READY: "player-ready",
  /** Playback has reached the end of the video. */
  VIDEO_ENDED: "video-ended",
});

const eventTarget = new EventTarget();

export function subscribe(topic, listener) {
  eventTarget.addEventListener(topic, ({ detail }) => listener(detail));
}

export function publish(topic, payload) {
  eventTarget.dispatchEvent(new CustomEvent(topic, { detail: payload }));
}
