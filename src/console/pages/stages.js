// A pipeline as a picture of the stages that its events pass.

import { h, svg } from "./dom.js";
import { bytes, count, duration, number, rate } from "./format.js";
import { icon } from "./icons.js";
import { badge, facts, link, toneOf } from "./parts.js";
import { address } from "./route.js";

/** @import { Content } from "./dom.js" */
/** @import { Figure } from "./format.js" */
/** @import { IconName } from "./icons.js" */
/** @import { Inbox, Pipeline, Relay } from "./types.js" */

/**
 * @typedef {object} Stage
 * @property {string} name
 * @property {IconName} picture
 * @property {string} subject the table or the topics
 * @property {string} state
 * @property {string} figure
 * @property {string} unit
 * @property {[string, Content][]} details
 */

/**
 * The level of the worst problem that one of these checks of `doctor` has found.
 * @param {Pipeline} pipeline
 * @param {string[]} checks
 */
function levelOf(pipeline, ...checks) {
  return pipeline.problems.find(({ check }) => checks.includes(check))?.level ?? "ok";
}

/** @param {Relay} relay */
export function retainedWal({ retained_bytes: retained, room_bytes: room }) {
  if (typeof retained !== "number") return bytes(retained);
  if (typeof room !== "number") return `${bytes(retained)}, no limit`;
  const percent = (100 * retained) / Math.max(1, retained + room);
  const meter = svg(
    "svg",
    { class: `meter ${percent < 75 ? "wait" : "bad"}`, "aria-hidden": "true" },
    svg("rect", { width: `${Math.max(percent, 1).toFixed(1)}%`, height: "100%" }),
  );
  return h("span", {}, `${bytes(retained)} of ${bytes(retained + room)}`, meter);
}

/**
 * @param {Figure} value
 * @param {string} href
 * @param {string} tone
 */
export function countLink(value, href, tone = "") {
  return value ? link(number(value), href, { class: tone }) : number(value);
}

/**
 * @param {Pipeline} pipeline
 * @param {Relay} relay
 * @returns {Stage[]}
 */
function relayStages(pipeline, relay) {
  const { name } = pipeline;
  return [
    {
      name: "Outbox",
      picture: "table",
      subject: relay.table,
      state: levelOf(pipeline, "outbox", "lock", "left-behind", "scheduled"),
      figure: number(relay.pending),
      unit: "pending",
      details: [
        ["Scheduled", countLink(relay.scheduled, address(name, "scheduled"))],
        ["WAL", retainedWal(relay)],
      ],
    },
    {
      name: "Relay",
      picture: "relay",
      subject: relay.state,
      state: relay.state === "keeping up" && relay.dead ? "warning" : relay.state,
      figure: duration(relay.lag_seconds),
      unit: "lag",
      details: [
        ["Behind by", bytes(relay.lag_bytes)],
        ["To backfill", relay.backfill ? number(relay.backfill) : null],
        ["Dead letters", countLink(relay.dead, address(name, "dead"), "bad")],
      ],
    },
  ];
}

/**
 * @param {Pipeline} pipeline
 * @returns {Stage}
 */
function kafkaStage(pipeline) {
  const { relay, inbox, rates, topics } = pipeline;
  return {
    name: "Kafka",
    picture: "kafka",
    subject: topics.join(", ") || "the events' topics",
    // Only `doctor` looks at Kafka.
    state: pipeline.checked_at ? levelOf(pipeline, "kafka", "topic") : "unknown",
    figure: rate(relay ? rates.published : rates.received),
    unit: relay ? "published" : "received",
    details: [["Received", relay && inbox && rate(rates.received)]],
  };
}

/**
 * @param {Pipeline} pipeline
 * @param {Inbox} inbox
 * @returns {Stage[]}
 */
function inboxStages(pipeline, inbox) {
  const { name, handlers, rates } = pipeline;
  const paused = handlers.filter((handler) => handler.paused).length;
  const level = levelOf(pipeline, "handler");
  return [
    {
      name: "Inbox",
      picture: "inbox",
      subject: inbox.state === "keeping up" ? inbox.table : inbox.state,
      state: inbox.state,
      figure: number(inbox.backlog),
      unit: "in backlog",
      details: [
        ["Oldest", duration(inbox.oldest_seconds)],
        ["Retrying", countLink(inbox.retrying, address(name, "events", { state: "retrying" }))],
      ],
    },
    {
      name: "Handlers",
      picture: "handlers",
      subject: paused
        ? `${paused} of ${handlers.length} paused`
        : count(handlers.length, "handler"),
      state: level === "ok" && (paused || inbox.dead) ? "warning" : level,
      figure: rate(rates.handled),
      unit: "handled",
      details: [
        ["Failing", rate(rates.failed)],
        ["Dead letters", countLink(inbox.dead, address(name, "dead"), "bad")],
      ],
    },
  ];
}

/** @param {Pipeline} pipeline */
function stagesOf(pipeline) {
  const { relay, inbox, sink, topics } = pipeline;
  const hasKafka = relay ? sink === "kafka" : inbox && topics.length > 0;
  return [
    ...(relay ? relayStages(pipeline, relay) : []),
    ...(hasKafka ? [kafkaStage(pipeline)] : []),
    ...(inbox ? inboxStages(pipeline, inbox) : []),
  ];
}

/** @param {Stage} stage */
function stageBox({ name, picture, subject, state, figure, unit, details }) {
  const tone = toneOf(state);
  const mark = h(
    "span",
    { class: tone, role: "img", "aria-label": state, title: state },
    icon(tone),
  );
  return h(
    "li",
    { class: `stage is-${tone}`, "aria-label": name },
    h("header", {}, icon(picture), h("h3", {}, name), mark),
    h("p", { class: "subject muted", title: subject }, subject),
    h("p", { class: "lead" }, h("b", {}, figure), " ", unit),
    facts(details),
  );
}

/** @param {Pipeline} pipeline */
export function stagePicture(pipeline) {
  const stages = stagesOf(pipeline);
  if (stages.length > 0) return h("ol", { class: "stages" }, stages.map(stageBox));
  const why = pipeline.error
    ? "There are no figures until that is mended."
    : "Reading the database…";
  return h("p", { class: "muted" }, why);
}

/**
 * The same picture for a row of a table.
 * @param {Pipeline} pipeline
 */
export function smallStagePicture(pipeline) {
  if (pipeline.error) return badge("failure", "cannot be read");
  const chips = stagesOf(pipeline).map(({ name, picture, state }) => {
    const label = `${name}: ${state}`;
    return h(
      "span",
      { class: toneOf(state), role: "img", "aria-label": label, title: label },
      icon(picture),
    );
  });
  return h("span", { class: "chain" }, chips);
}
