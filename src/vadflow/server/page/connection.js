// Telling a lost connection from a request that the server has rejected.

import { sendRequest } from "server/api.js";

// A reverse proxy answers with these while it cannot reach the server.
const GATEWAY_ERROR_STATUSES = [502, 503, 504];

/** Return whether `error`, from `sendRequest`, means that a later attempt may succeed. */
export function isConnectionError(error) {
  return error.status ? GATEWAY_ERROR_STATUSES.includes(error.status) : Boolean(error.cause);
}

/** Request `url` without downloading it. Media elements do not expose why a request failed. */
export async function probeUrl(url) {
  const response = await sendRequest(url);
  await response.body?.cancel();
}
