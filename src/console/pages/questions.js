// The confirmations for dead letters and scheduled events. Each states how many it will touch, and
// sends that count along, so that the API refuses to touch more.

import { ApiError, get, post } from "./api.js";
import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { pairs } from "./lists.js";
import { button } from "./parts.js";
import { pathOf } from "./route.js";

/** @import { Filter } from "./types.js" */

const ACTIONS = {
  retry: {
    list: "dead",
    noun: "dead letter",
    verb: "Retry",
    outcome: "retried",
    isFinal: false,
    text: "A handler's events run again, with their attempts counted anew. The relay's are published now.",
  },
  discard: {
    list: "dead",
    noun: "dead letter",
    verb: "Discard",
    outcome: "discarded",
    isFinal: true,
    text: "A discarded event is never handled or published. This cannot be undone.",
  },
  cancel: {
    list: "scheduled",
    noun: "scheduled event",
    verb: "Cancel",
    outcome: "cancelled",
    isFinal: true,
    text: "A cancelled event is never sent. This cannot be undone.",
  },
};

/**
 * @param {string} pipeline
 * @param {keyof typeof ACTIONS} action
 * @param {Filter} filter
 */
async function question(pipeline, action, filter) {
  const { list, noun, verb, outcome, isFinal, text } = ACTIONS[action];
  /** @type {{ count: number }} For dead letters it also has `before`, which keeps out later ones. */
  const counted = await get(pathOf(pipeline, list, "count"), filter);
  const events = count(counted.count, noun);
  const act = async () => {
    const done = await post(pathOf(pipeline, list, action), { ...filter, ...counted });
    if (!done.refused) return `${count(done.count, noun)} ${outcome}`;
    const message = `${number(done.refused)} of ${events} failed again`;
    throw new ApiError(200, message, "the list has the new reason; mend that, and retry");
  };
  if (counted.count === 0) {
    return { title: `No ${noun} matches`, text: "There is nothing left to do here.", act };
  }
  const { ref, group, ...fields } = filter;
  const scope = ref || group || Object.keys(fields).length > 0 ? "In" : "That is every one in";
  return {
    title: `${verb} ${events}?`,
    text: [
      h("p", {}, text),
      h("p", { class: "muted" }, `${scope} pipeline ${pipeline}. `, pairs(fields)),
    ],
    label: `${verb} ${events}`,
    isFinal,
    act,
  };
}

/**
 * @param {string} pipeline
 * @param {(keyof typeof ACTIONS)[]} actions
 * @param {Filter} filter
 * @param {(hasActed: boolean) => unknown} after runs when the dialog has closed
 * @param {string} scope follows the verb on each button
 */
export function actionButtons(pipeline, actions, filter, after, scope = "") {
  return actions.map((action) =>
    button(`${ACTIONS[action].verb} ${scope}`.trim(), async () => {
      after(await confirm(() => question(pipeline, action, filter)));
    }),
  );
}
