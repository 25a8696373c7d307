// The search for events, and its live tail.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { filterForm } from "./forms.js";
import { errorLine, EVENT_COLUMN, filterFields, KEY_COLUMN, noteList, placeOf } from "./lists.js";
import { Live, POLL_MS } from "./live.js";
import { ago, badge, card, empty, heading, link, moment, pager, table } from "./parts.js";
import { address, pathOf, pick } from "./route.js";

/** @import { EventPage, Filter, ListedEvent, View } from "./types.js" */

const FILTER = ["id", "key", "type", "topic", "state", "handler", "since", "before"];

/** @param {ListedEvent} event */
function stateCell({ state, side, attempts, due_at: due }) {
  return [
    badge(state, state === "done" && side === "relay" ? "published" : state),
    state === "retrying" && attempts && h("span", { class: "below" }, count(attempts, "attempt")),
    state === "scheduled" && due && h("span", { class: "below" }, "due ", ago(due)),
  ].filter((part) => part !== 0);
}

/** @param {ListedEvent[]} events */
function eventTable(events) {
  return table(events, ({ ref }) => ref, [
    EVENT_COLUMN,
    KEY_COLUMN,
    { name: "State", kind: "bare", cell: stateCell },
    { name: "Where", kind: "wide bare", cell: (event) => [placeOf(event), errorLine(event.error)] },
    { name: "Time", kind: "figure bare", cell: ({ time }) => moment(time) },
  ]);
}

/** @param {View} view */
export function eventsView(view) {
  const { signal, query, pipeline } = view;
  const filter = pick(query, FILTER);
  const isTail = Boolean(query.live);
  const here = (/** @type {Filter} */ parameters) => address(pipeline.name, "events", parameters);

  const nothing = () => {
    if (isTail)
      return empty("Waiting for events", "Those that match appear here as they are written.");
    if (Object.keys(filter).length === 0) {
      return empty(
        "No events yet",
        "Write one with `walpost.save`. Those that clean-up has deleted are not listed.",
      );
    }
    const advice = "Try fewer fields. The search at the top looks in every pipeline, and in Kafka.";
    return empty("No event matches", advice);
  };

  /** @type {Live<EventPage>} */
  const live = new Live({
    signal,
    everyMs: isTail ? POLL_MS : undefined,
    // Rows that move under the pointer or the keyboard cannot be opened.
    isInUse: () => Boolean(live.element.querySelector("tbody:focus-within, tbody:hover")),
    load: () =>
      get(pathOf(pipeline.name, "events"), pick(query, [...FILTER, "cursor", "thorough"])),
    render: ({ events, next, notes }) => [
      noteList(notes, here({ ...query, thorough: true, live: null })),
      card(
        isTail ? "The newest events" : "Newest first",
        null,
        events.length > 0 ? eventTable(events) : nothing(),
        !isTail && pager((cursor) => here({ ...query, cursor }), query.cursor, next),
      ),
    ],
  });
  live.element.classList.toggle("tail", isTail);

  const toggle = link(
    isTail ? "Stop the live tail" : "Live tail",
    here({ ...filter, live: !isTail }),
    {
      id: "tail",
      class: "button",
    },
  );
  return [
    heading(
      "Events",
      "Each is listed once for the relay, and once for each handler.",
      live.status,
      toggle,
    ),
    filterForm((values) => here({ ...values, live: isTail }), filter, filterFields(view, FILTER)),
    live.element,
  ];
}
