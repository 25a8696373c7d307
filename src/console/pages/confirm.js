// Asks before an action, runs it, and says what came of it.

import { h, update } from "./dom.js";
import { button, failure, notice } from "./parts.js";

/** @import { Content } from "./dom.js" */

const TOAST_MS = 8000;

/** The shell puts this on the page once, so that screen readers announce what appears in it. */
export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {Element} message */
export function toast(message) {
  toasts.replaceChildren(message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Content} text
 * @property {string} [label] of the button that acts; without one there is nothing to do
 * @property {boolean} [isFinal] whether it cannot be undone
 * @property {() => Promise<string>} act returns what to tell the user
 */

/**
 * Returns whether the user went ahead, once the dialog has closed and any action has ended.
 * @param {() => Promise<Question>} ask may count what the action would touch
 */
export async function confirm(ask) {
  const dialog = h("dialog", { "aria-labelledby": "question" });
  const closed = new Promise((resolve) => dialog.addEventListener("close", resolve));
  /** @type {Promise<void> | undefined} */
  let acting;
  const close = () => dialog.close();
  /**
   * @param {string} title
   * @param {Content} body
   * @param {Content} proceed
   */
  const show = (title, body, proceed = null) => {
    // The harmless button comes first, and so has the focus.
    const back = button(proceed ? "Go back" : "Close", close);
    const buttons = h("footer", { class: "tools" }, back, proceed);
    update(dialog, h("h2", { id: "question" }, title), h("div", { class: "stack" }, body), buttons);
    if (!dialog.contains(document.activeElement)) dialog.querySelector("button")?.focus();
  };

  /** @param {Question} question */
  const act = async ({ title, act }) => {
    show(title, h("p", { role: "status" }, "Working on it. Closing this does not stop it."));
    try {
      toast(notice("good", await act()));
      close();
    } catch (error) {
      if (dialog.open) show(title, failure(error));
      else toast(failure(error));
    }
  };

  show("Counting…", null);
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", close);
  try {
    const question = await ask();
    const look = { class: question.isFinal ? "danger" : "primary" };
    const proceed = question.label && button(question.label, () => (acting = act(question)), look);
    show(question.title, question.text, proceed);
  } catch (error) {
    show("Nothing was changed", failure(error));
  }
  await closed;
  removeEventListener("hashchange", close);
  dialog.remove();
  await acting;
  return Boolean(acting);
}
