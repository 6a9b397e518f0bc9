// HTTP requests to the server. Paths are relative to the page's URL, which may contain a token or
// a proxy's prefix.

const CSRF_HEADER = "X-CSRFToken";
const UNAUTHORIZED_STATUS = 401;
const GATEWAY_ERROR_STATUSES = [502, 504];

// Only an app with a login has one.
let csrfToken = document.querySelector("[data-csrf-token]")?.dataset.csrfToken;
let isOpeningLogin = false;

const OFFLINE_MESSAGE = csrfToken
  ? "The server does not respond. Check your connection, and that vadflow review is running."
  : "The server does not respond. Run vadflow review again, and open the URL that it prints.";

export function buildUrl(path, parameters) {
  return `${path}?${new URLSearchParams(parameters)}`;
}

function fetchResponse(path, body, options) {
  const postOptions = body && {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(csrfToken && { [CSRF_HEADER]: csrfToken }) },
    body: JSON.stringify(body),
  };
  return fetch(path, { ...postOptions, ...options }).catch((cause) => {
    throw new Error(OFFLINE_MESSAGE, { cause });
  });
}

/** Go to the login, which returns to this page's query and fragment. */
function openLogin() {
  if (isOpeningLogin) return;
  isOpeningLogin = true;
  const parameters = new URLSearchParams(location.search);
  parameters.set("notice", "expired");
  location.replace(buildUrl("login", parameters) + location.hash);
}

/** End the session, and go to the login. */
export async function logOut() {
  isOpeningLogin = true; // A concurrent poll must not report the session as expired.
  try {
    await sendRequest("logout", {});
  } catch (error) {
    isOpeningLogin = error.status === UNAUTHORIZED_STATUS;
    if (!isOpeningLogin) throw error;
  }
  location.replace(buildUrl("login", { notice: "logged-out" }));
}

/**
 * GET `path`, or POST `body` as JSON. `options` are those of `fetch`, such as `keepalive`.
 * A failure throws an Error with a message for the user, and the `status` of any response.
 */
export async function sendRequest(path, body, options = {}) {
  let response = await fetchResponse(path, body, options);
  // A login in another tab has replaced the token, and the rejection carries the new one.
  if (response.headers.has(CSRF_HEADER)) {
    csrfToken = response.headers.get(CSRF_HEADER);
    response = await fetchResponse(path, body, options);
  }
  if (response.ok) return response;
  const { status } = response;
  if (status === UNAUTHORIZED_STATUS && csrfToken) openLogin();
  // A proxy's error page is HTML.
  const message = GATEWAY_ERROR_STATUSES.includes(status) ? OFFLINE_MESSAGE : await response.text();
  throw Object.assign(new Error(message), { status });
}

/** Like `sendRequest`, but return the parsed JSON response. */
export async function requestJson(path, body, options) {
  const response = await sendRequest(path, body, options);
  return response.json();
}
