// The review app's entry module.

import { setMediaProvider } from "report/media-provider.js";
import { model } from "report/model.js";
import { initializeAreas } from "server/areas.js";
import { initializeDateRange } from "server/date-range.js";
import { initializeExport } from "server/export.js";
import { startHealthPolling } from "server/health.js";
import { initializeLogout } from "server/logout.js";
import { serverMediaProvider } from "server/media.js";
import { initializeSearch } from "server/search.js";
import { startPolling } from "server/sync.js";
import { initializeUnseenEvents } from "server/unseen.js";
import { initializeVerdictForm } from "server/verdicts.js";

model.supportsVerdicts = true;
setMediaProvider(serverMediaProvider);
initializeVerdictForm();
initializeSearch();
initializeAreas();
initializeExport();
initializeLogout();
initializeDateRange();
initializeUnseenEvents();
startPolling();
startHealthPolling();
