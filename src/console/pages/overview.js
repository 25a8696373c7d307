// The overview. A few pipelines are shown whole, and many as the rows of a table.

import { get } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { bytes, count, duration, number, rate } from "./format.js";
import { field } from "./forms.js";
import { Live, POLL_MS } from "./live.js";
import { badge, card, empty, heading, link, table } from "./parts.js";
import { problemList } from "./problems.js";
import { address, pathOf } from "./route.js";
import { countLink, retainedWal, smallStagePicture, stagePicture } from "./stages.js";

/** @import { Figure } from "./format.js" */
/** @import { Measure, Pipeline, View } from "./types.js" */

const MOST_SHOWN_WHOLE = 3;
const STALE_AFTER_S = 60;
const WORST_FIRST = ["failure", "warning", "unknown", "ok"];
const HEALTH = {
  failure: "failing",
  warning: "needs attention",
  unknown: "not read yet",
  ok: "healthy",
};

/** @param {Pipeline} pipeline */
function charts({ history }) {
  /**
   * @param {string} title
   * @param {(value: Figure) => string} write
   * @param {[Measure, string, string][]} lines each with its name and its tone
   */
  const draw = (title, write, ...lines) => {
    const series = lines
      .map(([measure, name, tone]) => ({ name, tone, values: history[measure] }))
      .filter(({ values }) => values.some((value) => value !== null));
    if (series.length === 0) return null;
    return chart(title, history.time, series, write, write === bytes ? 1024 : 1000);
  };
  const drawn = [
    draw(
      "Events",
      rate,
      ["published", "published", "wait"],
      ["handled", "handled", "good"],
      ["failed", "failed", "bad"],
    ),
    draw("Waiting", number, ["backlog", "backlog", "wait"], ["dead", "dead letters", "bad"]),
    draw("Lag", duration, ["lag_seconds", "relay", "wait"]),
    draw("Retained WAL", bytes, ["retained_bytes", "slots", "wait"]),
  ];
  return drawn.some(Boolean) && h("div", { class: "charts" }, drawn);
}

/**
 * A slow database delays its samples, and old figures must not pass for live ones.
 * @param {Pipeline} pipeline
 * @param {string} now by the console's clock
 */
function healthCell({ health, sampled_at: sampled }, now) {
  const age = (Date.parse(now) - Date.parse(sampled ?? now)) / 1000;
  const staleness = age > STALE_AFTER_S && badge("quiet", `read ${duration(age)} ago`);
  return h("span", {}, badge(health, HEALTH[health]), " ", staleness);
}

/**
 * @param {Pipeline} pipeline
 * @param {string} now
 */
function wholePipeline(pipeline, now) {
  const { name } = pipeline;
  const title = h("h2", {}, link(name, address(name)), healthCell(pipeline, now));
  const attributes = { class: "pipeline stack", "data-key": name };
  return h("section", attributes, title, stagePicture(pipeline), charts(pipeline));
}

/** @param {Pipeline} pipeline */
function rateCell({ relay, rates, history }) {
  const flow = relay ? "published" : "handled";
  const line = history.time.length > 1 && sparkline(history.time, history[flow]);
  return h("span", { class: "trend" }, line, h("span", {}, rate(rates[flow])));
}

/**
 * @param {Figure[]} values
 * @returns {Figure}
 */
function sum(...values) {
  const known = values.filter((value) => typeof value === "number");
  return known.length > 0 ? known.reduce((a, b) => a + b) : null;
}

/**
 * @param {Pipeline[]} pipelines
 * @param {string} now
 */
function pipelineTable(pipelines, now) {
  if (pipelines.length === 0)
    return empty("No pipeline has such a name", "Try a shorter part of it.");
  return table(pipelines, ({ name }) => name, [
    { name: "Pipeline", kind: "title", cell: ({ name }) => link(name, address(name)) },
    { name: "Health", kind: "bare", cell: (pipeline) => healthCell(pipeline, now) },
    { name: "Stages", kind: "bare", cell: smallStagePicture },
    { name: "Rate", kind: "figure", cell: rateCell },
    { name: "Lag", kind: "figure", cell: ({ relay }) => duration(relay?.lag_seconds) },
    {
      name: "Retained WAL",
      kind: "figure",
      cell: ({ relay }) => (relay ? retainedWal(relay) : "–"),
    },
    {
      name: "Backlog",
      kind: "figure",
      cell: ({ relay, inbox }) => number(sum(relay?.pending, inbox?.backlog)),
    },
    {
      name: "Dead letters",
      kind: "figure",
      cell: ({ name, relay, inbox }) =>
        countLink(sum(relay?.dead, inbox?.dead), address(name, "dead"), "bad"),
    },
  ]);
}

/**
 * @param {Pipeline[]} pipelines
 * @param {string} part of the names to show
 * @param {string} now
 */
function manyPipelines(pipelines, part, now) {
  const tally = [...Map.groupBy(pipelines, ({ health }) => health)].map(([health, some]) =>
    badge(health, `${HEALTH[health]}: ${number(some.length)}`),
  );
  const shown = pipelines.filter(({ name }) => name.toLowerCase().includes(part.toLowerCase()));
  return card("Pipelines", tally, pipelineTable(shown, now));
}

/**
 * @param {View} view
 * @param {string} title
 */
export function pipelineView({ signal, pipeline: { name } }, title = "Stages") {
  const live = new Live({
    signal,
    everyMs: POLL_MS,
    load: () => get(pathOf(name)),
    render: (/** @type {{ pipeline: Pipeline, now: string }} */ { pipeline, now }) => [
      problemList([pipeline]),
      wholePipeline(pipeline, now),
    ],
  });
  return [heading(title, null, live.status), live.element];
}

/** @param {View} view */
export function overviewView(view) {
  const total = view.session.pipelines.length;
  if (total === 1) return pipelineView(view, "Overview");

  let part = view.query.name ?? "";
  const live = new Live({
    signal: view.signal,
    everyMs: POLL_MS,
    load: () => get("pipelines"),
    render: (/** @type {{ pipelines: Pipeline[], now: string }} */ { pipelines, now }) => {
      const sorted = pipelines.toSorted(
        (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health),
      );
      const list =
        total > MOST_SHOWN_WHOLE
          ? manyPipelines(sorted, part, now)
          : sorted.map((pipeline) => wholePipeline(pipeline, now));
      return [problemList(sorted), list];
    },
  });
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    part = target.value.trim();
    history.replaceState(null, "", address("", "", { name: part }));
    live.draw();
  };
  const narrow = total > MOST_SHOWN_WHOLE && field("Name", "name", view.query, { oninput });
  return [heading("Overview", count(total, "pipeline"), live.status, narrow), live.element];
}
