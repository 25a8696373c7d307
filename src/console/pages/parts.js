// The small parts that the views share.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { clock, relative } from "./format.js";
import { icon } from "./icons.js";

/** @import { Attributes, Content } from "./dom.js" */
/** @import { Tone } from "./types.js" */

/**
 * @param {Content} title
 * @param {Content} subtitle
 * @param {Content[]} tools
 */
export function heading(title, subtitle, ...tools) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), subtitle && h("p", { class: "muted" }, subtitle)),
    h("div", { class: "tools" }, ...tools),
  );
}

/**
 * @param {Content} title
 * @param {Content} tools
 * @param {Content[]} content
 */
export function card(title, tools, ...content) {
  const header = h("header", {}, h("h2", {}, title), h("div", { class: "tools" }, tools));
  return h("section", { class: "card" }, header, ...content);
}

/**
 * @param {string} label
 * @param {(event: Event) => unknown} onclick
 * @param {Attributes} attributes
 */
export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/**
 * @param {Content} label
 * @param {string} href
 * @param {Attributes} attributes
 */
export function link(label, href, attributes = {}) {
  return h("a", { href, ...attributes }, label);
}

/** @type {Record<string, Tone>} */
const TONES = {
  ok: "good",
  done: "good",
  published: "good",
  "keeping up": "good",
  pending: "wait",
  scheduled: "wait",
  running: "wait",
  stopping: "wait",
  backfilling: "wait",
  warning: "warn",
  retrying: "warn",
  behind: "warn",
  paused: "warn",
  failure: "bad",
  failed: "bad",
  dead: "bad",
  broken: "bad",
  locked: "bad",
  "not running": "bad",
};

/** @param {string} state */
export function toneOf(state) {
  return TONES[state] ?? "quiet";
}

/**
 * @param {string} state
 * @param {string} label
 */
export function badge(state, label = state) {
  return h("span", { class: `badge ${toneOf(state)}` }, label);
}

/**
 * A message of walpost's own, in which what can be typed stands in backquotes.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/**
 * @param {Tone} tone
 * @param {Content} title
 * @param {Content} detail
 * @param {Content} tools
 */
export function notice(tone, title, detail = null, tools = null) {
  return h(
    "div",
    { class: `notice ${tone}` },
    icon(tone),
    h("div", {}, h("p", { class: "strong" }, title), detail && h("p", {}, detail)),
    tools && h("div", { class: "tools" }, tools),
  );
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {unknown} error
 * @param {Content} tools
 * @param {string | null} [remark]
 */
export function failure(error, tools = null, remark = null) {
  const text = error instanceof Error ? error.message : String(error);
  const hint = error instanceof ApiError && error.hint && `${capitalised(error.hint)}.`;
  const detail = [hint, remark].filter(Boolean).join(" ");
  const shown = notice("bad", prose(capitalised(text)), detail && prose(detail), tools);
  return h("div", { role: "alert", "data-key": "failure" }, shown);
}

/**
 * @param {string} title
 * @param {string} advice
 * @param {Content} next
 */
export function empty(title, advice, next = null) {
  const lines = [h("p", { class: "strong" }, title), h("p", { class: "muted" }, prose(advice))];
  return h("div", { class: "empty", "data-key": "empty" }, lines, next);
}

/**
 * @param {string | null | undefined} time
 * @param {(time: string) => string} write
 */
export function moment(time, write = clock) {
  if (!time) return "–";
  return h("time", { datetime: time, title: time }, write(time));
}

/** @param {string | null | undefined} time */
export function ago(time) {
  return moment(time, Number.isNaN(Date.parse(time ?? "")) ? String : relative);
}

/** @param {[string, Content][]} pairs those without a value are left out */
export function facts(pairs) {
  const rows = pairs
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, rows);
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => Content} cell
 * @property {string} [kind] classes of parts.css: title, figure, wide, tight, buttons, and bare
 *   for a cell that needs no label on a phone
 * @property {Content} [header] in place of the name
 */

/**
 * On a phone each row becomes a block, whose cells are labelled from `data-name`.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf
 * @param {(Column<Row> | false)[]} wanted
 */
export function table(rows, keyOf, wanted) {
  const columns = wanted.filter((column) => column !== false);
  const headers = columns.map(({ name, kind, header }) =>
    h("th", { scope: "col", class: kind }, header ?? h("span", {}, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(({ name, kind, cell }) => h("td", { class: kind, "data-name": name }, cell(row))),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, body));
}

/**
 * Links to the first and the next page of a list.
 * @param {(cursor: string | null) => string} addressOf
 * @param {string | undefined} cursor
 * @param {string | null} next
 */
export function pager(addressOf, cursor, next) {
  if (!cursor && !next) return null;
  return h(
    "footer",
    { class: "tools" },
    cursor && link("First page", addressOf(null), { class: "button", "data-key": "first" }),
    next && link("Next page", addressOf(next), { class: "button", "data-key": "next" }),
  );
}
