// The camera's image in the area editor.

import { getElement } from "report/dom.js";
import { player } from "report/player.js";
import { selection } from "report/selection.js";
import { buildUrl } from "server/api.js";

const IMAGE_WIDTH_PIXELS = 1280;
const DEFAULT_ASPECT_RATIO = 16 / 9;

const canvas = getElement("area-image");
const message = getElement("area-image-message");
// It lets an image that arrives after a later request be discarded.
let requestCount = 0;

function drawImage(source, aspectRatio) {
  getElement("area-dialog").style.setProperty("--aspect-ratio", aspectRatio);
  canvas.width = IMAGE_WIDTH_PIXELS;
  canvas.height = IMAGE_WIDTH_PIXELS / aspectRatio;
  if (source) canvas.getContext("2d").drawImage(source, 0, 0, canvas.width, canvas.height);
}

/** Show the player's frame if it is of `camera`, and otherwise a frame of the latest footage. */
export async function renderCameraImage(camera) {
  requestCount += 1;
  const requestNumber = requestCount;
  const video = selection.video?.camera === camera ? selection.video : null;
  const frame = video && player.frameElement;
  drawImage(frame, video?.aspectRatio ?? DEFAULT_ASPECT_RATIO);
  message.textContent = frame ? "" : "Loading the image…";
  if (frame) return;
  const image = new Image();
  image.src = buildUrl("areas/image", { camera, time: Date.now() });
  const isLoaded = await image.decode().then(
    () => true,
    () => false,
  );
  if (requestNumber !== requestCount) return;
  message.textContent = isLoaded ? "" : "There is no recent footage of this camera.";
  if (isLoaded) drawImage(image, image.naturalWidth / image.naturalHeight);
}
