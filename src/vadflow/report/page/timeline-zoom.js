// The visible range of a day's timeline, and the gestures that change it.
// The URL has an entry such as "2027-01-03_50400_54000" for each zoomed day, in its seconds.

import { wasScrolledRecently } from "report/interaction.js";
import { clamp } from "report/math.js";
import { publish, Topic } from "report/pubsub.js";
import { formatIsoDate, SECONDS_PER_DAY } from "report/time-format.js";
import { navigate, urlState } from "report/url-state.js";

const MIN_VISIBLE_SECONDS = 4;
const ENTRY_SEPARATOR = "*";
const WHEEL_PIXELS_PER_DOUBLING = 200;
const PIXELS_PER_WHEEL_LINE = 30;
const WHEEL_COMMIT_DELAY_MILLISECONDS = 200;
const MIN_DRAG_PIXELS = 6;

/** The part of a day's extent that is visible. Changes reach the URL only through `commit`. */
export class ZoomRange {
  #extent;
  #name;
  #origin;

  /** `day` counts days since 1970, and is null for undated videos. */
  constructor(day, extentStart, extentEnd) {
    this.#extent = { start: extentStart, length: extentEnd - extentStart };
    this.#origin = (day ?? 0) * SECONDS_PER_DAY;
    this.#name = day === null ? "undated" : formatIsoDate(this.#origin);
    const entry = readEntries().find(([name]) => name === this.#name) ?? [];
    const [start, end] = entry.slice(1).map(Number);
    if (Number.isFinite(end - start) && end > start)
      this.#setRange(this.#origin + start, end - start);
    else this.reset();
  }

  get end() {
    return this.start + this.length;
  }

  get isZoomed() {
    return this.length < this.#extent.length;
  }

  get canZoomIn() {
    return this.length > MIN_VISIBLE_SECONDS;
  }

  toFraction(time) {
    return (time - this.start) / this.length;
  }

  toTime(fraction) {
    return this.start + fraction * this.length;
  }

  overlaps({ axisStart, axisEnd }) {
    return axisStart <= this.end && axisEnd >= this.start;
  }

  reset() {
    this.#setRange(this.#extent.start, this.#extent.length);
  }

  /** Magnify by `factor`. The time at `fraction` of the width stays there. */
  zoomAt(fraction, factor) {
    const length = this.#clampLength(this.length / factor);
    this.#setRange(this.toTime(fraction) - fraction * length, length);
  }

  panBy(fraction) {
    this.#setRange(this.toTime(fraction), this.length);
  }

  commit() {
    const entries = readEntries().filter(([name]) => name !== this.#name);
    const toText = (time) => Number((time - this.#origin).toFixed(1));
    if (this.isZoomed) entries.push([this.#name, toText(this.start), toText(this.end)]);
    const zoom = entries.map((entry) => entry.join("_")).join(ENTRY_SEPARATOR);
    if (zoom === urlState.zoom) publish(Topic.RENDER_REQUESTED);
    else navigate({ zoom });
  }

  #clampLength(length) {
    return Math.min(Math.max(length, MIN_VISIBLE_SECONDS), this.#extent.length);
  }

  #setRange(start, length) {
    const extent = this.#extent;
    this.length = this.#clampLength(length);
    this.start = clamp(start, extent.start, extent.start + extent.length - this.length);
  }
}

function readEntries() {
  return urlState.zoom
    .split(ENTRY_SEPARATOR)
    .filter(Boolean)
    .map((entry) => entry.split("_"));
}

/** Zoom and pan `range` with the wheel, a drag or a pinch on `panel`. `redraw` follows each step. */
export function addZoomGestures(panel, range, redraw) {
  const toFraction = (clientX) => {
    const { left, width } = panel.querySelector(".plot-area").getBoundingClientRect();
    return (clientX - left) / width;
  };
  addWheelGesture(panel, range, redraw, toFraction);
  addPointerGestures(panel, range, redraw, toFraction);
}

function addWheelGesture(panel, range, redraw, toFraction) {
  let timeoutId;
  const handleWheel = (wheelEvent) => {
    const scale = wheelEvent.deltaMode ? PIXELS_PER_WHEEL_LINE : 1;
    const [deltaX, deltaY] = [wheelEvent.deltaX * scale, wheelEvent.deltaY * scale];
    const isPan = Math.abs(deltaX) > Math.abs(deltaY);
    const hasNoEffect = !range.isZoomed && (isPan || deltaY > 0) && timeoutId === undefined;
    // A timeline passing under the pointer must not stop a scroll. A touchpad pinch has ctrlKey.
    if (!wheelEvent.ctrlKey && (hasNoEffect || wasScrolledRecently())) return;
    wheelEvent.preventDefault();
    const fraction = clamp(toFraction(wheelEvent.clientX), 0, 1);
    if (isPan) range.panBy(toFraction(deltaX) - toFraction(0));
    else range.zoomAt(fraction, 2 ** (-deltaY / WHEEL_PIXELS_PER_DOUBLING));
    redraw();
    clearTimeout(timeoutId);
    timeoutId = setTimeout(() => range.commit(), WHEEL_COMMIT_DELAY_MILLISECONDS);
  };
  panel.addEventListener("wheel", handleWheel, { passive: false });
}

function addPointerGestures(panel, range, redraw, toFraction) {
  // The last handled position of each pressed pointer, by id.
  const pointers = new Map();
  let hasMoved = false;
  const measurePointers = () => {
    const [first, second = first] = pointers.values();
    const distance = Math.hypot(first.x - second.x, first.y - second.y);
    return { fraction: toFraction((first.x + second.x) / 2), distance };
  };
  panel.onpointerdown = ({ pointerId, clientX, clientY, button, target }) => {
    if (button === 0 && !target.closest("button"))
      pointers.set(pointerId, { x: clientX, y: clientY });
  };
  panel.onpointermove = ({ pointerId, clientX, clientY, buttons }) => {
    if (!buttons) pointers.delete(pointerId); // It was released outside the panel.
    if (!pointers.has(pointerId)) return;
    const isDrag =
      range.isZoomed && Math.abs(clientX - pointers.get(pointerId).x) > MIN_DRAG_PIXELS;
    if (!hasMoved && pointers.size === 1 && !isDrag) return;
    hasMoved = true;
    panel.setPointerCapture(pointerId);
    const before = measurePointers();
    pointers.set(pointerId, { x: clientX, y: clientY });
    const after = measurePointers();
    if (before.distance && after.distance)
      range.zoomAt(before.fraction, after.distance / before.distance);
    range.panBy(before.fraction - after.fraction);
    redraw();
  };
  const handlePointerEnd = ({ pointerId }) => {
    pointers.delete(pointerId);
    // This replaces the panel, so the gesture does not end in a click.
    if (hasMoved && !pointers.size) range.commit();
  };
  panel.onpointerup = handlePointerEnd;
  panel.onpointercancel = handlePointerEnd;
  const preventTwoFingerScroll = (touchEvent) => {
    if (touchEvent.touches.length > 1 && touchEvent.cancelable) touchEvent.preventDefault();
  };
  panel.addEventListener("touchmove", preventTwoFingerScroll, { passive: false });
}
