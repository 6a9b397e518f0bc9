// The "Cameras" view, and the banner that reports a stopped watch or a problem in every view.

import { createElement, getElement, replaceChangedChildren } from "report/dom.js";
import { formatCount, joinWithDots } from "report/text.js";
import {
  formatDuration,
  formatShortDateTime,
  parseWallTime,
  SECONDS_PER_DAY,
} from "report/time-format.js";
import { navigate } from "report/url-state.js";
import { requestJson } from "server/api.js";

const POLL_INTERVAL_MILLISECONDS = 10_000;
const JUST_NOW_SECONDS = 15;
const MAX_HOURLY_AGE_SECONDS = 2 * SECONDS_PER_DAY;
const SIZE_UNITS = ["kB", "MB", "GB", "TB"];

const tab = document.querySelector('nav [data-view="cameras"]');
const banner = getElement("health-banner");

function formatAge(seconds) {
  if (seconds < JUST_NOW_SECONDS) return "just now";
  if (seconds < MAX_HOURLY_AGE_SECONDS) return `${formatDuration(seconds)} ago`;
  return `${Math.round(seconds / SECONDS_PER_DAY)} days ago`;
}

function formatSize(byteCount) {
  const exponent = Math.min(Math.max(Math.floor(Math.log10(byteCount) / 3), 1), SIZE_UNITS.length);
  return `${Number((byteCount / 1000 ** exponent).toFixed(1))} ${SIZE_UNITS[exponent - 1]}`;
}

/** Return the parts of a sentence of the health report, whose commands are between backticks. */
function createSentenceParts(sentence) {
  const parts = sentence.split(/`(vadflow [^`]*)`/);
  return parts.map((text, index) => (index % 2 ? createElement("code", "", text) : text));
}

function isWatchStopped({ mode, is_running: isRunning }) {
  return mode === "watch" && !isRunning;
}

/** Return a panel with a badge for `state`, which is {text, level}, and the nonempty `details`. */
function createStatusPanel(title, state, sentences, details) {
  const badge = createElement("span", "badge", state.text);
  badge.dataset.level = state.level;
  const rows = Object.entries(details)
    .filter(([, text]) => text)
    .flatMap(([label, text]) => [createElement("dt", "", label), createElement("dd", "", text)]);
  return createElement(
    "div",
    "tile",
    createElement("div", "text-row", createElement("h3", "", title), badge),
    ...sentences.map((sentence) => createElement("p", "problem", ...createSentenceParts(sentence))),
    createElement("dl", "", ...rows),
  );
}

function getWatchState(report) {
  if (isWatchStopped(report)) return { text: "Stopped", level: "error" };
  if (report.is_running) return { text: "Running", level: "ok" };
  return { text: "Runs with --once", level: "idle" };
}

function createWatchPanel(report, now) {
  const isCameraProblem = (sentence) =>
    report.cameras.some(({ name, problem }) => sentence === `${name}: ${problem}.`);
  const sentences = report.problems.filter((sentence) => !isCameraProblem(sentence));
  return createStatusPanel("The watch", getWatchState(report), sentences, {
    "Last poll": report.last_poll_time ? formatAge(now - report.last_poll_time) : "never",
    Backlog: report.backlog_count ? formatCount(report.backlog_count, "file") : "none",
    Undelivered: report.undelivered_count && formatCount(report.undelivered_count, "notification"),
    Disk: `${formatSize(report.free_bytes)} free`,
    Recorded:
      report.segment_bytes &&
      formatSize(report.segment_bytes) +
        (report.max_disk_bytes ? ` of at most ${formatSize(report.max_disk_bytes)}` : ""),
    Retention: report.keep_days && formatCount(report.keep_days, "day"),
  });
}

function getCameraState(camera, report) {
  if (camera.problem) return { text: "Offline", level: "error" };
  if (isWatchStopped(report)) return { text: "Not watched", level: "idle" };
  return { text: camera.is_live ? "Live" : "OK", level: "ok" };
}

function createCameraPanel(camera, report, now) {
  const { wallTime, zoneSuffix } = parseWallTime(camera.last_footage);
  const lastFootage = joinWithDots(
    wallTime !== null && formatShortDateTime(wallTime) + zoneSuffix,
    camera.last_footage_time && formatAge(now - camera.last_footage_time),
  );
  const sentences = camera.problem ? [`${camera.problem}.`] : [];
  return createStatusPanel(camera.name || "Videos", getCameraState(camera, report), sentences, {
    "Last footage": lastFootage || "none yet",
    Backlog: camera.backlog_count ? formatCount(camera.backlog_count, "file") : "none",
    Recorded: camera.segment_bytes && formatSize(camera.segment_bytes),
  });
}

function renderBanner(report) {
  const [firstProblem = "", ...otherProblems] = report.problems;
  const isStopped = isWatchStopped(report);
  const message = isStopped ? "The watch has stopped, so nothing is being detected." : firstProblem;
  banner.hidden = !message;
  banner.classList.toggle("stopped", isStopped);
  replaceChangedChildren(banner.querySelector("p"), [
    ...createSentenceParts(message),
    otherProblems.length ? ` ${formatCount(otherProblems.length, "other problem")}.` : "",
  ]);
}

/** `now` is the server's time, because the device's clock may differ. */
function renderHealth({ report, now }) {
  const isWatch = report.mode !== "scan";
  tab.hidden = !isWatch;
  if (!isWatch) return;
  tab.dataset.level = report.problems.length ? "error" : "ok";
  renderBanner(report);
  const cameraPanels = report.cameras.map((camera) => createCameraPanel(camera, report, now));
  replaceChangedChildren(getElement("health-panels"), [
    createWatchPanel(report, now),
    ...(cameraPanels.length
      ? cameraPanels
      : [createElement("p", "empty-state", "No camera has delivered video yet.")]),
  ]);
}

async function refreshHealth() {
  if (document.hidden) return;
  const health = await requestJson("health").catch((error) => {
    // An old report must not pass for the current state.
    tab.dataset.level = "idle";
    const message = createElement("p", "empty-state", `The state is unknown. ${error.message}`);
    getElement("health-panels").replaceChildren(message);
  });
  if (health) renderHealth(health);
}

export async function startHealthPolling() {
  getElement("show-health").onclick = () =>
    navigate({ view: "cameras" }, { addHistoryEntry: true });
  document.addEventListener("visibilitychange", refreshHealth);
  while (true) {
    await refreshHealth();
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MILLISECONDS));
  }
}
