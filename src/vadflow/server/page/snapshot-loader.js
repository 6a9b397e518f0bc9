// Loading snapshots only while they are near the viewport, and only a few at a time.

import { isConnectionError, probeUrl } from "server/connection.js";

// A browser opens six connections per server. The rest stay free for the player and for verdicts.
const MAX_CONCURRENT_LOADS = 2;
const RETRY_DELAY_MILLISECONDS = 2000;

const pendingContainers = new Set();
const observer = new IntersectionObserver(handleIntersections, { rootMargin: "300px" });
const retriedImages = new WeakSet();
let activeLoadCount = 0;

export function loadSnapshotLazily(image, url) {
  image.dataset.src = url;
  observer.observe(image.closest(".media-container"));
}

function handleIntersections(entries) {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) pendingContainers.add(target);
    else pendingContainers.delete(target);
  }
  startPendingLoads();
}

function startPendingLoads() {
  for (const container of pendingContainers) {
    if (activeLoadCount >= MAX_CONCURRENT_LOADS) return;
    activeLoadCount += 1;
    pendingContainers.delete(container);
    observer.unobserve(container);
    const image = container.querySelector("img");
    image.onload = handleLoadEnd;
    image.onerror = () => {
      handleLoadEnd();
      retryAfterConnectionLoss(image);
    };
    image.src = image.dataset.src;
  }
}

/** Queue `image` again, unless the server lacks it or it has also failed while connected. */
async function retryAfterConnectionLoss(image) {
  const url = image.dataset.src;
  try {
    await probeUrl(url);
    if (retriedImages.has(image)) return;
    retriedImages.add(image);
  } catch (error) {
    if (!isConnectionError(error)) return;
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MILLISECONDS));
  }
  if (image.isConnected) loadSnapshotLazily(image, url);
}

function handleLoadEnd() {
  activeLoadCount -= 1;
  startPendingLoads();
}
