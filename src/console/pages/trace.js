// An event's page, or the stories of a key's newest events.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, indented } from "./format.js";
import { noteList, traceAddress } from "./lists.js";
import { Live } from "./live.js";
import { badge, capitalised, card, empty, facts, heading, link, notice, toneOf } from "./parts.js";
import { address, pick } from "./route.js";
import { quoted, timeline } from "./timeline.js";

/** @import { Filter, Query, Session, Story, Trace, View } from "./types.js" */

// Each look asks Kafka too.
const TRACE_POLL_MS = 4000;
const UUID = /^[0-9a-f-]{36}$/i;

/**
 * The search box does not say whether it holds an id or a key.
 * @param {Query} query
 * @param {Filter} options
 * @returns {Promise<Trace & { key?: string }>}
 */
async function lookUp({ id, key, find }, options) {
  if (!key) {
    const trace = await get("trace", { id: id ?? find, ...options });
    if (id || trace.events.length > 0) return trace;
  }
  return { ...(await get("trace", { key: key ?? find, ...options })), key: key ?? find };
}

/**
 * @param {Story} story
 * @param {Session} session
 */
function contents({ headers, payload, payload_bytes: size }, session) {
  const remark = (/** @type {string} */ text) => h("p", { class: "body muted" }, text);
  if (session.payloads === "hide") {
    return card(
      "Payload",
      null,
      remark("This console hides payloads, headers, errors and replies."),
    );
  }
  const pairs = Object.entries(headers ?? {}).map(
    ([name, value]) =>
      /** @type {[string, string]} */ ([
        name,
        typeof value === "string" ? value || "–" : JSON.stringify(value),
      ]),
  );
  const isCut = payload !== null && new Blob([payload]).size < (size ?? 0);
  return [
    card(
      "Payload",
      typeof size === "number" &&
        h("span", { class: "muted" }, `${isCut ? "the start of " : ""}${bytes(size)}`),
      payload ? quoted("Payload", indented(payload)) : remark("None was found, or it is empty."),
    ),
    card("Headers", null, pairs.length > 0 ? facts(pairs) : remark("None were found.")),
  ];
}

/**
 * @param {Story} story
 * @param {Session} session
 * @param {() => unknown} refresh
 */
function wholeStory(story, session, refresh) {
  const { id, type, key, topic, source, state, summary, steps } = story;
  const about = facts([
    ["Id", h("span", { class: "id" }, id)],
    ["Type", type],
    ["Key", key && link(key, address("", "trace", { key }))],
    ["Topic", topic],
    ["Source", source],
  ]);
  return h(
    "article",
    { class: "stack" },
    notice(toneOf(state), capitalised(summary)),
    h(
      "div",
      { class: "story" },
      card(["Trace", badge(state)], null, timeline(steps, session, refresh)),
      h("div", { class: "stack" }, card("About", null, about), contents(story, session)),
    ),
  );
}

/**
 * @param {Story} story
 * @param {Session} session
 * @param {() => unknown} refresh
 */
function shortStory({ id, type, state, steps }, session, refresh) {
  const open = link("Payload and headers", traceAddress(id), { class: "button" });
  const shown = card([type || id, badge(state)], open, timeline(steps, session, refresh));
  return h("article", { "data-key": id }, shown);
}

/** @param {View} view */
export function traceView({ signal, session, query }) {
  const subject = query.key ?? query.id ?? query.find;
  if (!subject) {
    return [
      heading("Event", null),
      empty("Which event?", "Enter its id or its key in the search at the top."),
    ];
  }
  let kafka = false;
  const refresh = () => live.refresh();

  /** @param {Trace & { key?: string }} trace */
  const render = ({ events, more, notes, key }) => {
    const remarks = kafka
      ? noteList(notes, address("", "trace", { ...query, thorough: true }))
      : [];
    if (events.length === 0 && !kafka) return h("p", { class: "loading" }, "Looking in Kafka…");
    if (events.length === 0) {
      const advice =
        "Check the id or key. An event that was rolled back was never written, and clean-up deletes old ones.";
      return [h("div", { class: "card" }, empty("No such event was found", advice)), remarks];
    }
    const mayBeKey = query.find && !key && !UUID.test(query.find);
    const asKey = link("Search for the key", address("", "trace", { key: query.find }), {
      class: "button",
    });
    return [
      mayBeKey &&
        notice("quiet", "This is an event's id. Others may have it as their key.", null, asKey),
      more &&
        notice(
          "quiet",
          "These are the newest events of this key. The Events page lists older ones.",
        ),
      events.map((story) => (key ? shortStory : wholeStory)(story, session, refresh)),
      remarks,
    ];
  };

  /** @type {Live<Trace>} */
  const live = new Live({
    signal,
    everyMs: TRACE_POLL_MS,
    isFinal: ({ events }) =>
      !events.some(({ steps }) => steps.some(({ outcome }) => outcome === "waiting")),
    load: () => lookUp(query, { kafka: String(kafka), ...pick(query, ["thorough"]) }),
    render,
  });
  // The databases answer at once, and a broker that is away would hold their answer up.
  live.loaded.then(() => {
    kafka = true;
    refresh();
  });
  const title = query.id ? "Event" : `${query.key ? "Events of key" : "Search for"} ${subject}`;
  return [heading(title, query.id, live.status), live.element];
}
