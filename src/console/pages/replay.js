// Sends events again: a dry run's count first, then the replay with its progress.

import { get, post } from "./api.js";
import { confirm, toast } from "./confirm.js";
import { h, update } from "./dom.js";
import { clock, count, duration, number } from "./format.js";
import { field, form, TIME_EXAMPLE } from "./forms.js";
import { pairs } from "./lists.js";
import { Live } from "./live.js";
import {
  badge,
  button,
  card,
  empty,
  failure,
  heading,
  link,
  moment,
  notice,
  prose,
  table,
} from "./parts.js";
import { address, pathOf } from "./route.js";

/** @import { Pipeline, Query, Replay, View } from "./types.js" */

const PROGRESS_POLL_MS = 1000;
const SUBTITLE =
  "Sends events again under their own ids, so an inbox drops those that it has seen.";

/** @param {Replay} replay */
function isRunning({ state }) {
  return state === "running" || state === "stopping";
}

/** @param {Replay} replay */
function headline({ dry_run: isDry, state, count: done, total }) {
  const events = count(done, "event");
  if (isDry && state === "done") return `${events} would be sent again`;
  if (isDry) return state === "running" ? `${events} counted so far` : "The count is not complete";
  if (state === "done" || !total || done > total) return `${events} sent again`;
  return `${number(done)} of ${count(total, "event")} sent again`;
}

/**
 * @param {string} path
 * @param {Replay} dryRun
 */
async function question(path, dryRun) {
  const events = count(dryRun.count, "event");
  const text =
    `That is the dry run's count from ${clock(dryRun.started_at)}; events that have come to match ` +
    "since then are sent too. They arrive outside the order of their keys, and a consumer that " +
    "does not drop repeats handles them twice.";
  return {
    title: `Send ${events} again?`,
    text: [h("p", {}, text), pairs(dryRun.filter)],
    label: `Replay ${events}`,
    act: async () => {
      await post(path, { ...dryRun.filter, dry_run: false });
      return "The replay has started";
    },
  };
}

/**
 * @param {Replay} replay
 * @param {string} path
 * @param {(() => unknown) | false} refresh false where the login may not act
 */
function latest(replay, path, refresh) {
  const { id, dry_run: isDry, state, total, refused, error, hint } = replay;
  const stop = () => post(`${path}/${id}/stop`).catch((cause) => toast(failure(cause)));
  const start = () => confirm(() => question(path, replay));
  const isCounted = isDry && state === "done";
  const bar = {
    max: total,
    value: total && !isDry ? replay.count : null,
    "aria-label": "Progress",
  };
  const body = h(
    "div",
    { class: "body stack" },
    h(
      "p",
      { class: "lead", role: "status", "aria-busy": String(isRunning(replay)) },
      h("b", {}, headline(replay)),
    ),
    isRunning(replay) && h("progress", bar),
    pairs(replay.filter),
    isCounted &&
      replay.count === 0 &&
      h("p", { class: "muted" }, "Widen the range, and count again."),
    refused > 0 && notice("warn", `${count(refused, "event")} could not be published`),
    error && notice("bad", prose(error), hint && prose(hint)),
  );
  const buttons = refresh && [
    state === "running" && button("Stop", () => stop().then(refresh), { "data-key": "stop" }),
    isCounted &&
      replay.count > 0 &&
      button(`Replay ${count(replay.count, "event")}`, () => start().then(refresh), {
        class: "primary",
      }),
  ];
  return card([isDry ? "Dry run" : "Replay", badge(state)], buttons, body);
}

/** @param {Replay[]} replays */
function earlier(replays) {
  const list = table(replays, ({ id }) => id, [
    { name: "Kind", kind: "title", cell: (replay) => (replay.dry_run ? "Dry run" : "Replay") },
    { name: "Filter", kind: "wide", cell: ({ filter }) => pairs(filter) },
    { name: "State", cell: ({ state }) => badge(state) },
    { name: "Events", kind: "figure", cell: (replay) => number(replay.count) },
    { name: "Started", kind: "figure", cell: (replay) => moment(replay.started_at) },
  ]);
  return card("Earlier", null, list);
}

/**
 * How far back each source reaches.
 * @param {View} view
 * @param {boolean} isByLsn
 */
function reach({ signal, pipeline }, isByLsn) {
  if (!isByLsn)
    return h(
      "p",
      { class: "muted" },
      "Reads the outbox table, as far back as clean-up has left it.",
    );
  const render = (/** @type {{ pipeline: Pipeline }} */ { pipeline: { relay } }) => {
    const text = relay?.replay_lsn
      ? `Reads the WAL, which reaches back ${duration(relay.replay_seconds)} to \`${relay.replay_lsn}\`.`
      : "The WAL cannot be read back now. That takes `replay.window` and a relay that has run.";
    return h("p", { class: "muted" }, prose(text));
  };
  return new Live({ signal, load: () => get(pathOf(pipeline.name)), render }).element;
}

/**
 * @param {View} view
 * @param {() => unknown} refresh
 */
function rangeForm(view, refresh) {
  const { query, pipeline } = view;
  const isByLsn = query.by === "lsn";
  const trouble = h("div", { class: "whole" });
  /** @param {Query} filter */
  const submit = async (filter) => {
    history.replaceState(null, "", address(pipeline.name, "replay", { by: query.by, ...filter }));
    try {
      await post(pathOf(pipeline.name, "replays"), { ...filter, dry_run: true });
      update(trouble);
      refresh();
    } catch (error) {
      update(trouble, failure(error));
    }
  };
  const range = isByLsn
    ? [
        field("From LSN", "from", query, { required: true, placeholder: "16/B374D848" }),
        field("To LSN", "to", query, { placeholder: "now" }),
      ]
    : [
        field("Since", "since", query, { required: true, placeholder: TIME_EXAMPLE }),
        field("Before", "before", query, { placeholder: "now" }),
      ];
  const sources = [
    link("By time", address(pipeline.name, "replay"), {
      id: "by-time",
      "aria-current": String(!isByLsn),
    }),
    link("By LSN", address(pipeline.name, "replay", { by: "lsn" }), {
      id: "by-lsn",
      "aria-current": String(isByLsn),
    }),
  ];
  return form(
    { class: "card fields", "aria-label": "Events to replay" },
    submit,
    h(
      "div",
      { class: "whole tools" },
      h("div", { class: "segments" }, sources),
      reach(view, isByLsn),
    ),
    range,
    field("Type", "type", query, { placeholder: "any" }),
    field("Topic", "topic", query, { placeholder: "any" }),
    field("Send to topic", "to_topic", query, { placeholder: "each event's own" }),
    h("div", { class: "tools" }, h("button", { class: "primary" }, "Count with a dry run")),
    trouble,
  );
}

/** @param {View} view */
export function replayView(view) {
  const { signal, session, pipeline } = view;
  if (!pipeline.relay) {
    const shown = empty(
      "This pipeline has no relay",
      "Replay in the pipeline that publishes the events.",
    );
    return [heading("Replay", null), h("div", { class: "card" }, shown)];
  }
  const path = pathOf(pipeline.name, "replays");
  const refresh = () => live.refresh();
  /** @type {Live<{ replays: Replay[] }>} */
  const live = new Live({
    signal,
    everyMs: PROGRESS_POLL_MS,
    load: () => get(path),
    render: ({ replays: [newest, ...rest] }) => {
      if (newest)
        return [latest(newest, path, session.may_act && refresh), rest.length > 0 && earlier(rest)];
      const advice = "A replay starts with a dry run, which counts the events and sends nothing.";
      return h("div", { class: "card" }, empty("No replay since the console started", advice));
    },
  });
  const readOnly = "This login can watch replays. Log in with `console.token` to start one.";
  return [
    heading("Replay", SUBTITLE, live.status),
    session.may_act ? rangeForm(view, refresh) : notice("quiet", prose(readOnly)),
    live.element,
  ];
}
