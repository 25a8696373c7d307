// Dead letters by cause and one by one, to retry or discard.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { filterForm } from "./forms.js";
import { errorLine, EVENT_COLUMN, filterFields, KEY_COLUMN, placeOf } from "./lists.js";
import { Live } from "./live.js";
import { ago, card, empty, heading, link, pager, table } from "./parts.js";
import { actionButtons } from "./questions.js";
import { address, pathOf, pick } from "./route.js";

/** @import { Column } from "./parts.js" */
/** @import { Filter, Group, Letter, View } from "./types.js" */
/** @typedef {{ groups: Group[], total: number, complete: boolean }} Groups */
/** @typedef {{ letters: Letter[], next: string | null }} Letters */

const FIELDS = ["key", "type", "topic", "handler", "error", "since", "before"];
// Grouping reads many rows.
const GROUPS_POLL_MS = 10000;

class DeadLetters {
  /** @type {Set<string>} */
  #selected = new Set();
  #view;

  /** @param {View} view */
  constructor(view) {
    this.#view = view;
    this.filter = pick(view.query, [...FIELDS, "group"]);
    const path = pathOf(view.pipeline.name, "dead");
    /** @type {Live<[Groups, Letters]>} */
    this.live = new Live({
      signal: view.signal,
      everyMs: GROUPS_POLL_MS,
      // Newer letters would push selected ones off the page.
      isInUse: () => this.#selected.size > 0,
      load: () =>
        Promise.all([
          get(`${path}/groups`, this.filter),
          get(path, { ...this.filter, cursor: view.query.cursor }),
        ]),
      render: ([groups, letters]) =>
        groups.total > 0 ? [this.#causes(groups), this.#letters(letters)] : this.#nothing(),
    });
  }

  /** @param {Filter} parameters */
  address(parameters) {
    return address(this.#view.pipeline.name, "dead", parameters);
  }

  #nothing() {
    const all = link("Show all dead letters", this.address({}), { class: "button" });
    const shown =
      Object.keys(this.filter).length > 0
        ? empty("No dead letter matches", "Try fewer fields.", all)
        : empty(
            "No dead letters",
            "An event that fails for good appears here, to retry or discard.",
          );
    return h("div", { class: "card" }, shown);
  }

  /**
   * @param {Filter} filter
   * @param {string} [scope]
   */
  #buttons(filter, scope) {
    const { session, pipeline } = this.#view;
    const after = (/** @type {boolean} */ hasActed) => {
      if (hasActed) this.#selected.clear();
      this.live.refresh();
    };
    return (
      session.may_act && actionButtons(pipeline.name, ["retry", "discard"], filter, after, scope)
    );
  }

  /** @param {Groups} reply */
  #causes({ groups, total, complete }) {
    const least = complete ? "" : "at least ";
    /** @param {Group} group */
    const cause = (group) => [
      link(
        group.cause ?? "(the error is hidden)",
        this.address({ ...this.filter, group: group.group }),
        {
          class: "clamp",
        },
      ),
      h("span", { class: "below" }, [placeOf(group), group.type].filter(Boolean).join(" · ")),
    ];
    return card(
      `${least}${count(total, "dead letter")}, by cause`,
      this.#buttons(this.filter, Object.keys(this.filter).length > 0 ? "all that match" : "all"),
      table(groups, ({ group }) => group, [
        { name: "Cause", kind: "title wide", cell: cause },
        {
          name: "Letters",
          kind: "figure",
          cell: (group) => h("b", {}, least + number(group.count)),
        },
        { name: "Latest", kind: "figure", cell: (group) => ago(group.last_at) },
        this.#view.session.may_act && {
          name: "Actions",
          kind: "buttons",
          cell: ({ group }) => this.#buttons({ ...this.filter, group }),
        },
      ]),
    );
  }

  /**
   * @param {string} label
   * @param {string[]} refs
   */
  #checkbox(label, refs) {
    const checked = refs.every((ref) => this.#selected.has(ref));
    const onchange = () => {
      for (const ref of refs) this.#selected[checked ? "delete" : "add"](ref);
      this.live.draw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  /** @param {Letters} reply */
  #letters({ letters, next }) {
    const { session, query } = this.#view;
    const refs = letters.map(({ ref }) => ref);
    const chosen = refs.filter((ref) => this.#selected.has(ref));
    this.#selected = new Set(chosen);
    /** @type {(Column<Letter> | false)[]} */
    const columns = [
      session.may_act && {
        name: "Select",
        kind: "tight",
        header: this.#checkbox("Select all on this page", refs),
        cell: ({ ref, id }) => this.#checkbox(`Select ${id}`, [ref]),
      },
      EVENT_COLUMN,
      KEY_COLUMN,
      {
        name: "Where",
        kind: "wide bare",
        cell: (letter) => [placeOf(letter), errorLine(letter.error)],
      },
      { name: "Died", kind: "figure", cell: (letter) => ago(letter.dead_at) },
      session.may_act && {
        name: "Actions",
        kind: "buttons",
        cell: ({ ref }) => this.#buttons({ ref: [ref] }),
      },
    ];
    return card(
      query.group ? "Letters with this cause" : "Newest first",
      chosen.length > 0 && this.#buttons({ ref: chosen }, `${chosen.length} selected`),
      table(letters, ({ ref }) => ref, columns),
      pager((cursor) => this.address({ ...this.filter, cursor }), query.cursor, next),
    );
  }
}

/** @param {View} view */
export function deadView(view) {
  const page = new DeadLetters(view);
  return [
    heading("Dead letters", "Mend the cause first, and then retry.", page.live.status),
    filterForm((values) => page.address(values), page.filter, filterFields(view, FIELDS)),
    page.live.element,
  ];
}
