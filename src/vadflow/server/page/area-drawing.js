// Drawing polygons on the area editor's image, by mouse, touch or keyboard.
// A point is [x, y], as fractions of the image's width and height.

import { createSvgElement, getElement } from "report/dom.js";
import { clamp } from "report/math.js";

const CLICK_TOLERANCE_PIXELS = 14;
const TOUCH_TOLERANCE_PIXELS = 24;
const MIN_RECTANGLE_SIDE_PIXELS = 2;
const MIN_VERTEX_COUNT = 3;
// Points near an edge snap to it, so that no thin margin is left uncovered by accident.
const EDGE_SNAP_FRACTION = 0.015;
const CURSOR_STEP_FRACTION = 0.02;
const LARGE_CURSOR_STEP_FRACTION = 0.1;
const CURSOR_DIRECTIONS = new Map([
  ["ArrowLeft", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["ArrowUp", [0, -1]],
  ["ArrowDown", [0, 1]],
]);

const surface = getElement("area-surface");
const finishButton = getElement("finish-shape");
const undoButton = getElement("undo-corner");

// The vertices of the unfinished polygon.
let vertices = [];
let cursor = [0.5, 0.5];
let listeners;

export function createPolygon(points, className = "") {
  return createSvgElement("polygon", { class: className, points: points.join(" ") });
}

/** Return the unfinished polygon, or null if it has too few vertices to be closed. */
export function getUnfinishedPolygon() {
  return vertices.length >= MIN_VERTEX_COUNT ? vertices : null;
}

export function discardUnfinishedPolygon() {
  vertices = [];
  renderDraft();
}

/** Close the unfinished polygon, if it has enough vertices. */
export function finishPolygon() {
  const polygon = getUnfinishedPolygon();
  if (!polygon) return;
  discardUnfinishedPolygon();
  listeners.onPolygon(polygon);
}

function setVertices(newVertices) {
  vertices = newVertices;
  renderDraft();
  listeners.onDraftChange();
}

function getRectangleVertices([left, top], [right, bottom]) {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

function snapToEdge(fraction) {
  if (fraction < EDGE_SNAP_FRACTION) return 0;
  if (fraction > 1 - EDGE_SNAP_FRACTION) return 1;
  return Number(fraction.toFixed(4));
}

function getPointerPoint({ clientX, clientY }) {
  const { left, top, width, height } = surface.getBoundingClientRect();
  return [snapToEdge((clientX - left) / width), snapToEdge((clientY - top) / height)];
}

/** Return the absolute [x, y] distances between two points, in screen pixels. */
function getPixelDistances(point, otherPoint) {
  const { width, height } = surface.getBoundingClientRect();
  return [Math.abs(point[0] - otherPoint[0]) * width, Math.abs(point[1] - otherPoint[1]) * height];
}

function arePointsClose(point, otherPoint, tolerancePixels) {
  return Math.hypot(...getPixelDistances(point, otherPoint)) < tolerancePixels;
}

/** Render the unfinished polygon, the keyboard's cursor and any rectangle that is being dragged. */
function renderDraft(draggedRectangle = null) {
  const [x, y] = cursor;
  getElement("area-draft").replaceChildren(
    ...(draggedRectangle ? [createPolygon(draggedRectangle)] : []),
    createSvgElement("polyline", { points: vertices.join(" ") }),
    ...vertices.map((point) => createSvgElement("path", { class: "vertex", d: `M${point}h0` })),
    createSvgElement("path", { class: "cursor", d: `M${x},0V1M0,${y}H1` }),
  );
  finishButton.disabled = !getUnfinishedPolygon();
  undoButton.disabled = !vertices.length;
}

/** Add a vertex. One that repeats the first or the last vertex closes the polygon instead. */
function addVertex(point, tolerancePixels) {
  const endpoints = vertices.length ? [vertices[0], vertices.at(-1)] : [];
  if (endpoints.some((vertex) => arePointsClose(point, vertex, tolerancePixels))) finishPolygon();
  else setVertices([...vertices, point]);
}

/** A drag adds a rectangle, and a click adds a vertex. */
function handlePointerDown(downEvent) {
  if (!downEvent.isPrimary || downEvent.button !== 0) return;
  const { pointerId, pointerType } = downEvent;
  const tolerance = pointerType === "touch" ? TOUCH_TOLERANCE_PIXELS : CLICK_TOLERANCE_PIXELS;
  const startPoint = getPointerPoint(downEvent);
  const isDragTo = (point) => !vertices.length && !arePointsClose(startPoint, point, tolerance);
  const gesture = new AbortController();
  const listen = (type, listener) =>
    surface.addEventListener(
      type,
      (event) => event.pointerId === pointerId && listener(getPointerPoint(event)),
      { signal: gesture.signal },
    );
  const endGesture = () => {
    gesture.abort();
    renderDraft();
  };
  surface.setPointerCapture(pointerId);
  listen("pointercancel", endGesture);
  listen("pointermove", (point) => {
    renderDraft(isDragTo(point) ? getRectangleVertices(startPoint, point) : null);
  });
  listen("pointerup", (point) => {
    endGesture();
    if (!isDragTo(point)) addVertex(point, tolerance);
    else if (Math.min(...getPixelDistances(startPoint, point)) > MIN_RECTANGLE_SIDE_PIXELS)
      listeners.onPolygon(getRectangleVertices(startPoint, point));
  });
}

function moveCursor(direction, step) {
  cursor = cursor.map((value, axis) => snapToEdge(clamp(value + direction[axis] * step, 0, 1)));
  const [x, y] = cursor.map((value) => Math.round(100 * value));
  getElement("area-cursor-position").textContent = `${x}% from the left, ${y}% from the top`;
  renderDraft();
}

function handleKeyDown(keyEvent) {
  const { key, shiftKey } = keyEvent;
  const step = shiftKey ? LARGE_CURSOR_STEP_FRACTION : CURSOR_STEP_FRACTION;
  if (CURSOR_DIRECTIONS.has(key)) moveCursor(CURSOR_DIRECTIONS.get(key), step);
  else if (key === "Enter" || key === " ") addVertex(cursor, 1);
  else if (key === "Backspace") setVertices(vertices.slice(0, -1));
  else if (key === "Escape" && vertices.length) setVertices([]);
  else return;
  keyEvent.preventDefault();
}

/** Call `onPolygon(points)` for each finished polygon, and `onDraftChange()` for each vertex. */
export function initializeDrawing({ onPolygon, onDraftChange }) {
  listeners = { onPolygon, onDraftChange };
  surface.onpointerdown = handlePointerDown;
  surface.onkeydown = handleKeyDown;
  finishButton.onclick = finishPolygon;
  undoButton.onclick = () => setVertices(vertices.slice(0, -1));
}
