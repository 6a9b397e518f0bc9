// Parsing and formatting times.
// A wall time is the camera's clock, in seconds since 1970. It is never converted between zones.

export const SECONDS_PER_DAY = 86400;
const SECONDS_PER_HOUR = 3600;
const SECONDS_PER_MINUTE = 60;
const ISO_TIME_PATTERN = /^(.+?T.+?)(Z|[+-]\d\d:?\d\d)?$/;
// While a year is being typed, a date input has values such as 0020-01-31.
const ISO_DATE_PATTERN = /^[1-9]\d{3}-\d\d-\d\d$/;

const shortDateFormat = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  timeZone: "UTC",
});
const longDateFormat = new Intl.DateTimeFormat("en-GB", {
  weekday: "long",
  day: "numeric",
  month: "long",
  year: "numeric",
  timeZone: "UTC",
});

function padTwoDigits(value) {
  return String(value).padStart(2, "0");
}

/** Return whole [hours, minutes, seconds]. */
function splitSeconds(seconds) {
  return [seconds / SECONDS_PER_HOUR, (seconds / SECONDS_PER_MINUTE) % 60, seconds % 60].map(
    Math.floor,
  );
}

/** Return "m:ss", or "h:mm:ss" from one hour on. */
export function formatTimecode(totalSeconds) {
  const [hours, minutes, seconds] = splitSeconds(totalSeconds);
  const prefix = hours ? `${hours}:${padTwoDigits(minutes)}` : minutes;
  return `${prefix}:${padTwoDigits(seconds)}`;
}

/** Return a timecode with tenths of a second, such as "1:02.5". */
export function formatPreciseTimecode(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${formatTimecode(Math.floor(tenths / 10))}.${tenths % 10}`;
}

export function formatInterval({ start, end }) {
  return `${formatPreciseTimecode(start)} to ${formatPreciseTimecode(end)}`;
}

/** Return a rounded duration, such as "2.5 s", "12 min" or "1.5 h". */
export function formatDuration(seconds) {
  if (seconds < 1.5 * SECONDS_PER_MINUTE)
    return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 1.5 * SECONDS_PER_HOUR) return `${Math.round(seconds / SECONDS_PER_MINUTE)} min`;
  return `${Number((seconds / SECONDS_PER_HOUR).toFixed(1))} h`;
}

/** Return "hh:mm:ss". */
export function formatTimeOfDay(wallTime) {
  const secondsSinceMidnight = (SECONDS_PER_DAY + (wallTime % SECONDS_PER_DAY)) % SECONDS_PER_DAY;
  return splitSeconds(secondsSinceMidnight).map(padTwoDigits).join(":");
}

/** Return text such as "4 Jan". */
export function formatShortDate(wallTime) {
  return shortDateFormat.format(wallTime * 1000);
}

/** Return text such as "4 Jan 00:00:02". */
export function formatShortDateTime(wallTime) {
  return `${formatShortDate(wallTime)} ${formatTimeOfDay(wallTime)}`;
}

/** Return "yyyy-mm-dd". */
export function formatIsoDate(wallTime) {
  return new Date(wallTime * 1000).toISOString().slice(0, "yyyy-mm-dd".length);
}

/** Return the wall time at the start of a "yyyy-mm-dd" date, or null if `text` is not one. */
export function parseIsoDate(text) {
  if (!ISO_DATE_PATTERN.test(text)) return null;
  const wallTime = Date.parse(`${text}T00:00Z`) / 1000;
  return !Number.isNaN(wallTime) && formatIsoDate(wallTime) === text ? wallTime : null;
}

export function formatLongDate(wallTime) {
  return longDateFormat.format(wallTime * 1000);
}

/**
 * Parse an ISO 8601 time. `wallTime` is null if `isoTime` is missing or invalid.
 * `zoneSuffix` is empty unless `isoTime` has a UTC offset that differs from the browser's.
 */
export function parseWallTime(isoTime) {
  const [, localTime, utcOffset] = ISO_TIME_PATTERN.exec(isoTime ?? "") ?? [];
  const wallTime = Date.parse(`${localTime}Z`) / 1000;
  if (Number.isNaN(wallTime)) return { wallTime: null, zoneSuffix: "" };
  const isOtherZone = utcOffset && Date.parse(isoTime) !== Date.parse(localTime);
  return { wallTime, zoneSuffix: isOtherZone ? ` UTC${utcOffset.replace(/Z|\+00:?00/, "")}` : "" };
}
