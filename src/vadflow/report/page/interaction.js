// Detecting pointer and scroll gestures. Replacing an element during one would cancel it.

const IDLE_DELAY_MILLISECONDS = 300;
// A native dropdown can consume the pointerup event.
const POINTER_TIMEOUT_MILLISECONDS = 8000;

const activePointerIds = new Set();
let lastActivityTime = -Infinity;
let lastScrollTime = -Infinity;

export function wasScrolledRecently() {
  return performance.now() - lastScrollTime < IDLE_DELAY_MILLISECONDS;
}

/** Resolve once no pointer is pressed, and nothing has been scrolled or zoomed for a moment. */
export async function waitUntilIdle() {
  const getTimeout = () =>
    activePointerIds.size ? POINTER_TIMEOUT_MILLISECONDS : IDLE_DELAY_MILLISECONDS;
  while (performance.now() - lastActivityTime < getTimeout())
    await new Promise((resolve) => setTimeout(resolve, IDLE_DELAY_MILLISECONDS));
  activePointerIds.clear();
}

function recordActivity({ type, pointerId, buttons }) {
  if (type === "pointermove" && !buttons) return;
  lastActivityTime = performance.now();
  if (type === "scroll") lastScrollTime = lastActivityTime;
  else if (type === "pointerdown") activePointerIds.add(pointerId);
  else if (type === "pointerup" || type === "pointercancel") activePointerIds.delete(pointerId);
}

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel", "wheel", "scroll"])
  addEventListener(type, recordActivity, { capture: true, passive: true });
