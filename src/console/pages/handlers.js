// Each handler's figures, with pause and resume.

import { get, post } from "./api.js";
import { toast } from "./confirm.js";
import { h } from "./dom.js";
import { duration, rate } from "./format.js";
import { Live, POLL_MS } from "./live.js";
import { badge, button, empty, failure, heading, link, notice, table } from "./parts.js";
import { address, pathOf } from "./route.js";
import { countLink } from "./stages.js";

/** @import { Handler, View } from "./types.js" */

/** @param {Handler} handler */
function stateCell({ paused, held_seconds: held, retrying }) {
  if (paused) return badge("paused");
  if (held) return badge("warning", `asked to wait ${duration(held)}`);
  return retrying ? badge("retrying") : badge("ok", "active");
}

/** @param {Handler} handler */
function description({ kind, types, rate_limit: limit }) {
  const parts = [kind, types.join(", ") || "every type", limit && `at most ${limit}`];
  return h("span", { class: "below" }, parts.filter(Boolean).join(" · "));
}

/** @param {View} view */
export function handlersView({ signal, session, pipeline }) {
  const subtitle = "A paused handler's events are still stored, and wait at no cost in attempts.";
  if (pipeline.handlers.length === 0) {
    const advice = "Add a `[handler NAME]` section to its file to run one on its events.";
    const shown = empty("This pipeline has no handlers", advice);
    return [heading("Handlers", null), h("div", { class: "card" }, shown)];
  }

  /** @param {Handler} handler */
  const toggle = ({ name, paused }) => {
    const change = async () => {
      try {
        await post(pathOf(pipeline.name, "handlers", name, paused ? "resume" : "pause"));
        toast(notice("good", `Handler ${name} ${paused ? "runs again" : "is paused"}`));
      } catch (error) {
        toast(failure(error));
      }
      live.refresh();
    };
    const verb = paused ? "Resume" : "Pause";
    return button(verb, change, { "aria-label": `${verb} ${name}`, class: paused && "primary" });
  };
  /**
   * @param {string} handler
   * @param {string} [state]
   */
  const events = (handler, state) => address(pipeline.name, "events", { handler, state });

  /** @type {Live<{ handlers: Handler[] }>} */
  const live = new Live({
    signal,
    everyMs: POLL_MS,
    load: () => get(pathOf(pipeline.name, "handlers")),
    render: ({ handlers }) => {
      const list = table(handlers, ({ name }) => name, [
        {
          name: "Handler",
          kind: "title",
          cell: (handler) => [link(handler.name, events(handler.name)), description(handler)],
        },
        { name: "State", kind: "bare", cell: stateCell },
        { name: "Rate", kind: "figure", cell: (handler) => rate(handler.rate) },
        { name: "Failures", kind: "figure", cell: (handler) => rate(handler.failure_rate) },
        {
          name: "Waiting",
          kind: "figure",
          cell: ({ name, pending }) => countLink(pending, events(name, "pending")),
        },
        { name: "Oldest", kind: "figure", cell: (handler) => duration(handler.oldest_seconds) },
        {
          name: "Retrying",
          kind: "figure",
          cell: ({ name, retrying }) => countLink(retrying, events(name, "retrying")),
        },
        {
          name: "Dead",
          kind: "figure",
          cell: ({ name, dead }) =>
            countLink(dead, address(pipeline.name, "dead", { handler: name }), "bad"),
        },
        session.may_act && { name: "Actions", kind: "buttons", cell: toggle },
      ]);
      return h("div", { class: "card" }, list);
    },
  });
  return [heading("Handlers", subtitle, live.status), live.element];
}
