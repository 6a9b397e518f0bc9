// The logout button, which exists only if the app has a login.

import { logOut } from "server/api.js";
import { showToast } from "server/toast.js";

export function initializeLogout() {
  document.getElementById("logout")?.addEventListener("click", () => {
    logOut().catch((error) => showToast(error.message, { isError: true }));
  });
}
