// What the lists of events, dead letters and scheduled events have in common.

import { h } from "./dom.js";
import { choice, field, TIME_EXAMPLE } from "./forms.js";
import { link, notice, prose } from "./parts.js";
import { address } from "./route.js";

/** @import { Column } from "./parts.js" */
/** @import { Filter, Listed, Note, View } from "./types.js" */

/** @type {Record<string, [string, string?]>} the label, and an example */
const FIELDS = {
  id: ["Id"],
  key: ["Key"],
  type: ["Type", "Order*"],
  topic: ["Topic"],
  error: ["Error contains"],
  since: ["Since", TIME_EXAMPLE],
  before: ["Before", TIME_EXAMPLE],
};
const STATES = ["pending", "retrying", "scheduled", "dead", "skipped", "done", "discarded"];

/**
 * @param {View} view
 * @param {string[]} names
 */
export function filterFields({ query, pipeline, session }, names) {
  return names.map((name) => {
    if (name === "state") return choice("State", name, query, "any", STATES);
    if (name === "handler") {
      return pipeline.inbox && choice("Handler", name, query, "any", pipeline.handlers);
    }
    if (name === "error" && session.payloads === "hide") return null;
    const [label, placeholder] = FIELDS[name];
    return field(label, name, query, { placeholder });
  });
}

/** @param {string} id */
export function traceAddress(id) {
  return address("", "trace", { id });
}

/** @type {Column<Listed>} */
export const EVENT_COLUMN = {
  name: "Event",
  kind: "title",
  cell: ({ id, type }) => [
    link(type || "(no type)", traceAddress(id)),
    h("span", { class: "below id" }, id),
  ],
};

/** @type {Column<Listed>} */
export const KEY_COLUMN = {
  name: "Key",
  cell: ({ key, topic }) => [
    key ? link(key, address("", "trace", { key })) : "–",
    topic && h("span", { class: "below" }, topic),
  ],
};

/** @param {Pick<Listed, "side" | "handler">} event */
export function placeOf({ side, handler }) {
  return handler ? `handler ${handler}` : side;
}

/** @param {string | null} text */
export function errorLine(text) {
  return text && h("span", { class: "below clamp", title: text }, text);
}

/**
 * Says what a search left out, and offers the search that leaves out nothing.
 * @param {Note[]} notes
 * @param {string} [thoroughAddress]
 */
export function noteList(notes, thoroughAddress) {
  return notes.map(({ text, statement }) =>
    notice(
      "quiet",
      prose(text),
      statement && ["This index makes the search quick: ", h("code", {}, statement)],
      statement &&
        thoroughAddress &&
        link("Search everything anyway", thoroughAddress, { class: "button" }),
    ),
  );
}

/**
 * A filter or a result, as `name = value` pairs.
 * @param {Filter} filter
 */
export function pairs(filter) {
  const entries = Object.entries(filter).map(([name, value]) => {
    const text = [value].flat().map((one) => (typeof one === "object" ? JSON.stringify(one) : one));
    return h("code", { class: "clamp" }, `${name} = ${text.join(", ")}`);
  });
  return entries.length > 0 && h("span", { class: "pairs" }, entries);
}
