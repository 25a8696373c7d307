// Events that wait for their time, to cancel.

import { get } from "./api.js";
import { h } from "./dom.js";
import { field, filterForm } from "./forms.js";
import { errorLine, EVENT_COLUMN, filterFields, KEY_COLUMN, noteList } from "./lists.js";
import { Live } from "./live.js";
import { ago, card, empty, heading, moment, pager, table } from "./parts.js";
import { actionButtons } from "./questions.js";
import { address, pathOf, pick } from "./route.js";

/** @import { EventPage, Filter, ListedEvent, View } from "./types.js" */

const FIELDS = ["id", "key", "type", "topic"];
const DUE_EXAMPLE = { placeholder: "a timestamp" };
const SCHEDULED_POLL_MS = 5000;

/** @param {View} view */
export function scheduledView(view) {
  const { signal, query, pipeline, session } = view;
  const filter = pick(query, [...FIELDS, "since", "before"]);
  const isFiltered = Object.keys(filter).length > 0;
  const here = (/** @type {Filter} */ parameters) =>
    address(pipeline.name, "scheduled", parameters);
  /**
   * @param {Filter} chosen
   * @param {string} [scope]
   */
  const cancel = (chosen, scope) =>
    actionButtons(pipeline.name, ["cancel"], chosen, () => live.refresh(), scope);

  /** @param {ListedEvent} event */
  const actionCell = ({ id, can_cancel }) =>
    can_cancel ? cancel({ id: [id] }) : h("span", { class: "muted" }, "Delete its row to cancel");

  /** @param {ListedEvent[]} events */
  const list = (events) =>
    table(events, ({ ref }) => ref, [
      EVENT_COLUMN,
      KEY_COLUMN,
      { name: "Name", kind: "wide", cell: ({ name, error }) => [name ?? "–", errorLine(error)] },
      {
        name: "Due",
        kind: "figure",
        cell: ({ due_at: due }) => [ago(due), h("span", { class: "below" }, moment(due))],
      },
      session.may_act && { name: "Actions", kind: "buttons", cell: actionCell },
    ]);

  const nothing = isFiltered
    ? () => empty("No scheduled event matches", "Try fewer fields.")
    : () => empty("Nothing is scheduled", "`walpost.schedule` saves an event for a later time.");

  /** @type {Live<EventPage>} */
  const live = new Live({
    signal,
    everyMs: SCHEDULED_POLL_MS,
    load: () => get(pathOf(pipeline.name, "scheduled"), { ...filter, cursor: query.cursor }),
    render: (/** @type {EventPage} */ { events, next, notes }) => [
      noteList(notes),
      card(
        "Soonest first",
        session.may_act &&
          events.some((event) => event.can_cancel) &&
          cancel(filter, isFiltered ? "all that match" : "all"),
        events.length > 0 ? list(events) : nothing(),
        pager((cursor) => here({ ...filter, cursor }), query.cursor, next),
      ),
    ],
  });
  return [
    heading("Scheduled events", "Each enters the outbox when it is due.", live.status),
    filterForm(
      here,
      filter,
      filterFields(view, FIELDS),
      field("Due from", "since", query, DUE_EXAMPLE),
      field("Due before", "before", query, DUE_EXAMPLE),
    ),
    live.element,
  ];
}
