// Figures and times as the pages write them. A figure that is not known is a dash.

/** @typedef {number | null | undefined} Figure */

const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {Figure} value */
export function number(value) {
  if (typeof value !== "number") return UNKNOWN;
  return (value < 10 ? SMALL : WHOLE).format(value);
}

/**
 * "1 event", "2 events".
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {Figure} perSecond */
export function rate(perSecond) {
  return typeof perSecond === "number" ? `${number(perSecond)}/s` : UNKNOWN;
}

/** @param {Figure} value */
export function bytes(value) {
  if (typeof value !== "number") return UNKNOWN;
  if (value < 1024) return `${Math.round(value)} B`;
  const power = Math.min(Math.floor(Math.log2(value) / 10), 4);
  return `${Number((value / 1024 ** power).toFixed(1))} ${"kMGT"[power - 1]}B`;
}

/** @param {Figure} seconds */
export function duration(seconds) {
  if (typeof seconds !== "number") return UNKNOWN;
  if (seconds === 0) return "0s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  const parts = [
    `${Math.floor(whole / 86400)}d`,
    `${Math.floor(whole / 3600) % 24}h`,
    `${Math.floor(whole / 60) % 60}m`,
    `${whole % 60}s`,
  ];
  const isSet = (/** @type {string} */ part) => !part.startsWith("0");
  return parts.slice(parts.findIndex(isSet)).slice(0, 2).filter(isSet).join(" ");
}

/**
 * "3m 5s ago", or "in 2h".
 * @param {string} time
 */
export function relative(time) {
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1000);
  if (seconds === 0) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/**
 * The reader's local time, with the date unless that is today.
 * @param {string | number} time
 * @param {boolean} withMilliseconds
 */
export function clock(time, withMilliseconds = false) {
  const date = new Date(time);
  // PostgreSQL has the time "infinity".
  if (Number.isNaN(date.getTime())) return String(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString();
  const isToday = date.toDateString() === new Date().toDateString();
  return local.slice(isToday ? 11 : 0, withMilliseconds ? 23 : 19).replace("T", " ");
}

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 20;

/**
 * Indents JSON, and leaves other text as it is. It works on the text, because parsing would round
 * long numbers and reorder members.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  const spaced = (text.match(JSON_TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + line();
    }
    if (token === "}" || token === "]") {
      depth--;
      return line() + token;
    }
    if (token === ",") return token + line();
    return token === ":" ? ": " : token;
  });
  return spaced.join("");
}
