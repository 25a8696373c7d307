// The steps of an event's trace, down a line.

import { h } from "./dom.js";
import { clock, duration } from "./format.js";
import { icon } from "./icons.js";
import { traceAddress } from "./lists.js";
import { capitalised, link, moment, prose } from "./parts.js";
import { actionButtons } from "./questions.js";

/** @import { Session, Step, Tone } from "./types.js" */

/** @type {Record<Step["outcome"], Tone>} */
const TONES = { ok: "good", waiting: "wait", failed: "bad", unknown: "quiet" };
const PLACES = new Map([
  ["scheduled", "schedule"],
  ["written", "outbox"],
  ["stored", "inbox"],
]);

/**
 * Text of the event or of a receiver. It may scroll, so the keyboard must be able to reach it.
 * @param {string} label
 * @param {string} text
 */
export function quoted(label, text) {
  return h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);
}

/**
 * @param {Step} step
 * @param {number} start the time of the first step
 */
function when({ time, outcome }, start) {
  if (!time) return outcome === "waiting" && "now";
  const seconds = (Date.parse(time) - start) / 1000;
  const later = seconds > 0 && h("span", { class: "below" }, `+${duration(seconds)}`);
  return [moment(time, () => clock(time, true)), later];
}

/**
 * @param {Step} step
 * @param {Session} session
 * @param {() => unknown} refresh
 */
function stepTools(step, session, refresh) {
  const { dead_letter: ref, scheduled: id, earlier_event: earlier } = step;
  // The trace of a single file names no pipeline.
  const pipeline = step.pipeline ?? session.pipelines[0].name;
  const tools = [];
  if (earlier)
    tools.push(link("See the earlier event", traceAddress(earlier), { class: "button" }));
  if (session.may_act) {
    if (ref) tools.push(actionButtons(pipeline, ["retry", "discard"], { ref: [ref] }, refresh));
    if (id) tools.push(actionButtons(pipeline, ["cancel"], { id: [id] }, refresh));
  }
  return tools.length > 0 && h("div", { class: "tools" }, tools);
}

/**
 * @param {Step[]} steps
 * @param {Session} session
 * @param {() => unknown} refresh
 */
export function timeline(steps, session, refresh) {
  const start = Date.parse(steps.find(({ time }) => time)?.time ?? "");
  const items = steps.map((step) => {
    const { stage, outcome, pipeline, handler, text, hint, error, reply } = step;
    const tone = TONES[outcome];
    const place = capitalised(handler ? `handler ${handler}` : (PLACES.get(stage) ?? stage));
    const whose =
      session.pipelines.length > 1 && pipeline && h("span", { class: "muted" }, ` in ${pipeline}`);
    return h(
      "li",
      {},
      h("p", { class: "when" }, when(step, start)),
      h("span", { class: `mark ${tone}`, role: "img", "aria-label": outcome }, icon(tone)),
      h(
        "div",
        { class: "what" },
        h("p", {}, h("b", {}, place), whose),
        h("p", {}, capitalised(text)),
        error && h("div", { class: "said" }, h("span", {}, "Error"), quoted("Error", error)),
        reply && h("div", { class: "said" }, h("span", {}, "Reply"), quoted("Reply", reply)),
        hint && h("p", { class: "muted" }, prose(capitalised(hint))),
        stepTools(step, session, refresh),
      ),
    );
  });
  return h("ol", { class: "timeline" }, items);
}
