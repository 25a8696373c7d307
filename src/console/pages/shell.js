// What surrounds every view: the navigation, the search for an event, and the login's rights.

import { toasts } from "./confirm.js";
import { h, update } from "./dom.js";
import { form } from "./forms.js";
import { icon } from "./icons.js";
import { badge, button, link } from "./parts.js";
import { address, currentRoute, go } from "./route.js";

/** @import { Content } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @import { Session } from "./types.js" */

/** @type {[IconName, string][]} */
const TABS = [
  ["events", "Events"],
  ["dead", "Dead letters"],
  ["handlers", "Handlers"],
  ["scheduled", "Scheduled"],
  ["replay", "Replay"],
  ["actions", "Actions"],
];

function finder() {
  const label = "Find an event by id or key";
  const input = h("input", {
    id: "find",
    name: "find",
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    autocapitalize: "off",
    required: true,
  });
  return form(
    { class: "finder", role: "search", "aria-label": "All pipelines" },
    (values) => go(address("", "trace", values)),
    icon("search"),
    input,
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
  if (document.activeElement?.matches("input:not([type=checkbox]), select")) return;
  event.preventDefault();
  document.getElementById("find")?.focus();
});

export class Shell {
  #main = h("main", { class: "stack", tabindex: -1 });
  #nav = h("nav", { "aria-label": "Views" });
  #path = "";

  /**
   * @param {Session} session
   * @param {() => void} logOut
   */
  constructor(session, logOut) {
    this.session = session;
    /** The one that the navigation leads to. */
    this.pipeline = session.pipelines[0];
    const logo = h("img", { src: "icon.svg", alt: "" });
    const header = h(
      "header",
      { class: "top" },
      button("Skip to the content", () => this.#main.focus(), { class: "skip" }),
      link([logo, "walpost"], address(""), { class: "brand", title: `Version ${session.version}` }),
      finder(),
      h(
        "div",
        { class: "tools" },
        !session.may_act && badge("quiet", "Read-only"),
        session.payloads === "hide" && badge("quiet", "Payloads hidden"),
        button("Log out", logOut, { class: "plain" }),
      ),
    );
    this.elements = [header, this.#nav, this.#main, toasts];
  }

  /**
   * @param {string} path the address without its query
   * @param {Content} content
   */
  show(path, content) {
    const lastPath = this.#path;
    const focused = document.activeElement?.id;
    this.#path = path;
    update(this.#nav, this.#links());
    this.#main.replaceChildren();
    update(this.#main, content);
    const title = this.#main.querySelector("h1")?.textContent;
    document.title = [title, currentRoute().pipeline, "walpost"].filter(Boolean).join(" · ");
    this.#nav
      .querySelector("[aria-current]")
      ?.scrollIntoView({ block: "nearest", inline: "center" });
    if (!lastPath) return;

    // A new filter leaves the keyboard where it was, and so do the arrow keys among the pipelines.
    const stays = focused && (path === lastPath || focused === "pipeline");
    const target = (stays && document.getElementById(focused)) || this.#main;
    target.focus({ preventScroll: true });
    if (target === this.#main) scrollTo(0, 0);
  }

  #links() {
    const { name } = this.pipeline;
    /**
     * @param {IconName} picture
     * @param {string} label
     * @param {string} href
     */
    const tab = (picture, label, href) =>
      link([icon(picture), label], href, { "aria-current": href === this.#path && "page" });
    return [
      tab("overview", "Overview", address("")),
      this.session.pipelines.length > 1 && [this.#picker(), tab("relay", "Stages", address(name))],
      TABS.map(([view, label]) => tab(view, label, address(name, view))),
    ].flat();
  }

  #picker() {
    const options = this.session.pipelines.map(({ name }) =>
      // The key makes a new element of a changed choice, since `selected` only sets the default.
      name === this.pipeline.name
        ? h("option", { value: name, selected: true, "data-key": name }, name)
        : h("option", { value: name }, name),
    );
    /** @param {{ target: HTMLSelectElement }} event */
    const onchange = ({ target }) => {
      const { pipeline, view } = currentRoute();
      go(address(target.value, pipeline ? view : ""));
    };
    return h(
      "div",
      { class: "field" },
      h("label", { for: "pipeline" }, "Pipeline"),
      h("select", { id: "pipeline", onchange }, options),
    );
  }
}
