// A part of a page that loads its content, shows the loading and error states, and keeps up to date.

import { ApiError } from "./api.js";
import { h, update } from "./dom.js";
import { clock } from "./format.js";
import { button, failure } from "./parts.js";

/** @import { Content } from "./dom.js" */

export const POLL_MS = 2000;

/** @param {Element} element */
function holdsSelection(element) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.getRangeAt(0).intersectsNode(element);
}

/** @template Data */
export class Live {
  element = h("div", { class: "stack" });
  /** Says whether the content is current. The view puts it beside its heading. */
  status = h("span", { class: "live" });
  /** @type {Data | undefined} */
  data;
  /** @type {unknown} */
  #error;
  #loadedAt = 0;
  #loads = 0;
  #timer = 0;
  #options;

  /**
   * @param {object} options
   * @param {AbortSignal} options.signal ends it
   * @param {() => Promise<Data>} options.load
   * @param {(data: Data) => Content} options.render
   * @param {number} [options.everyMs] without it, it loads once
   * @param {(data: Data) => boolean} [options.isFinal] whether it will not change by itself
   * @param {() => boolean} [options.isInUse] whether an update would get in the reader's way
   */
  constructor(options) {
    this.#options = options;
    update(this.element, h("p", { class: "loading", role: "status" }, "Loading…"));
    this.loaded = this.refresh();
  }

  /** Loads and shows it now, as after an action. */
  refresh() {
    return this.#load(false);
  }

  /** Shows the same data again, as after a change of the selection. */
  draw() {
    const hadFocus = this.element.contains(document.activeElement);
    update(this.element, this.#trouble(), this.data && this.#options.render(this.data));
    if (hadFocus && document.activeElement === document.body) {
      this.element.closest("main")?.focus({ preventScroll: true });
    }
  }

  #trouble() {
    if (!this.#error) return null;
    const again = button("Try again", () => this.refresh());
    return failure(
      this.#error,
      again,
      this.data && `What follows is from ${clock(this.#loadedAt)}.`,
    );
  }

  #isHeld() {
    return holdsSelection(this.element) || this.#options.isInUse?.();
  }

  /** @param {boolean} isPoll */
  async #load(isPoll) {
    clearTimeout(this.#timer);
    if (this.#options.signal.aborted) return;
    if (isPoll && (document.hidden || this.#isHeld()))
      return this.#pollLater("Held while you read");

    const turn = ++this.#loads;
    const [result] = await Promise.allSettled([this.#options.load()]);
    if (turn !== this.#loads || this.#options.signal.aborted) return;
    if (isPoll && this.#isHeld()) return this.#pollLater("Held while you read");

    this.#error = result.status === "rejected" ? result.reason : null;
    if (result.status === "fulfilled") {
      this.data = result.value;
      this.#loadedAt = Date.now();
    }
    this.draw();
    // Asking again does not mend a wrong parameter.
    const isMistake = this.#error instanceof ApiError && this.#error.status === 400;
    const isFinal = result.status === "fulfilled" && this.#options.isFinal?.(result.value);
    if (isMistake || isFinal) update(this.status);
    else this.#pollLater(this.#error ? "Not current" : "Live");
  }

  /** @param {string} state */
  #pollLater(state) {
    if (!this.#options.everyMs) return;
    update(this.status, state);
    this.status.classList.toggle("on", state === "Live");
    this.#timer = setTimeout(() => this.#load(true), this.#options.everyMs);
  }
}
