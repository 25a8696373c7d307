// The record of what was done through the console.

import { get } from "./api.js";
import { h } from "./dom.js";
import { pairs } from "./lists.js";
import { Live } from "./live.js";
import { badge, empty, heading, moment, pager, prose, table } from "./parts.js";
import { address, pathOf } from "./route.js";

/** @import { Action, View } from "./types.js" */

const ACTIONS_POLL_MS = 5000;

/** @param {Action} action */
function outcome({ result, error }) {
  if (error) return [badge("failed"), h("span", { class: "below" }, prose(error))];
  if (!result) return badge("unknown", "no end recorded");
  return [badge("done"), h("span", { class: "below" }, pairs(result))];
}

/** @param {Action[]} actions */
function actionTable(actions) {
  if (actions.length === 0) {
    const advice =
      "Each retry, discard, cancel, pause and replay from here is listed with its filter.";
    return empty("No actions yet", advice);
  }
  return table(actions, ({ id }) => id, [
    { name: "Action", kind: "title", cell: ({ action }) => action },
    { name: "Filter", cell: ({ filter }) => pairs(filter) || "–" },
    { name: "Outcome", cell: outcome },
    { name: "From", kind: "figure", cell: ({ client }) => client ?? "–" },
    { name: "Time", kind: "figure", cell: ({ time }) => moment(time) },
  ]);
}

/** @param {View} view */
export function actionsView({ signal, query, pipeline: { name } }) {
  /** @type {Live<{ actions: Action[], next: string | null }>} */
  const live = new Live({
    signal,
    everyMs: ACTIONS_POLL_MS,
    load: () => get(pathOf(name, "actions"), { cursor: query.cursor }),
    render: ({ actions, next }) =>
      h(
        "div",
        { class: "card" },
        actionTable(actions),
        pager((cursor) => address(name, "actions", { cursor }), query.cursor, next),
      ),
  });
  const subtitle = "What was done through the console and its API, newest first.";
  return [heading("Actions", subtitle, live.status), live.element];
}
