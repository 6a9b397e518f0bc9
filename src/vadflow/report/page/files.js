// The files of a video. A file is {name, version, start, end, wallStart, isPlayable, originalUrl}.
// `start` and `end` are video times, and `version` changes with the file's content. A page may not
// have loaded all of a long video's files.

import { parseWallTime } from "report/time-format.js";
import { getParts, TIME_TOLERANCE_SECONDS, toWallTime } from "report/video-time.js";

/** Return the files that report/page_data.py has serialized. */
export function loadFiles(files) {
  return files.map(({ length, startTime, ...file }) => ({
    ...file,
    end: file.start + length,
    wallStart: parseWallTime(startTime).wallTime,
  }));
}

/** Return the file that contains `time`, or undefined if it is not loaded. */
export function findFile(video, time) {
  return getParts(video)
    .flatMap((part) => part.files ?? [])
    .findLast(({ start, end }) => start - TIME_TOLERANCE_SECONDS <= time && time <= end);
}

/** Return the wall time at the video time `time`, by the clock of its file if that is loaded. */
export function toPreciseWallTime(video, time) {
  const file = findFile(video, time);
  if (!file || file.wallStart === null) return toWallTime(video, time);
  return file.wallStart + time - file.start;
}

/** Return the name of the video's file, or those of its first and last file. */
export function formatFileNames({ name, lastFileName }) {
  return lastFileName ? `${name} to ${lastFileName}` : name;
}
