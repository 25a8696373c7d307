// Labelled fields, and the form that puts a list's filter into the address.

import { h } from "./dom.js";
import { link } from "./parts.js";
import { go } from "./route.js";

/** @import { Attributes, Content } from "./dom.js" */
/** @import { Query } from "./types.js" */

export const TIME_EXAMPLE = "2h, or a timestamp";

/**
 * @param {string} label
 * @param {string} name
 * @param {Query} values
 * @param {Attributes} attributes
 */
export function field(label, name, values, attributes = {}) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const input = h("input", {
    id: `field-${name}`,
    name,
    value: values[name],
    ...plain,
    ...attributes,
  });
  return h("div", { class: "field" }, h("label", { for: input.id }, label), input);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Query} values
 * @param {string} anyLabel for the choice that leaves the value out
 * @param {string[]} choices
 */
export function choice(label, name, values, anyLabel, choices) {
  // An address may name a value that is not on offer, and the form must not hide that.
  const options = [...new Set(["", ...choices, values[name] ?? ""])].map((value) =>
    h("option", { value, selected: value === (values[name] ?? "") }, value || anyLabel),
  );
  const select = h("select", { id: `field-${name}`, name }, options);
  return h("div", { class: "field" }, h("label", { for: select.id }, label), select);
}

/**
 * @param {Attributes} attributes
 * @param {(values: Query) => unknown} submit gets the fields that are filled in
 * @param {Content[]} content
 */
export function form(attributes, submit, ...content) {
  const element = h("form", attributes, ...content);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]);
    submit(Object.fromEntries(values.filter(([, value]) => value)));
  });
  return element;
}

/**
 * @param {(filter: Query) => string} addressOf
 * @param {Query} filter
 * @param {Content[]} fields
 */
export function filterForm(addressOf, filter, ...fields) {
  const isSet = Object.keys(filter).length > 0;
  const tools = h(
    "div",
    { class: "tools" },
    h("button", { id: "search", class: "primary" }, "Search"),
    isSet && link("Clear", addressOf({}), { class: "button" }),
  );
  const attributes = { class: "fields", role: "search", "aria-label": "Filter" };
  // On a phone the fields would push the list off the screen.
  const open = isSet || matchMedia("(width >= 55rem)").matches;
  return h(
    "details",
    { class: "card filter", open },
    h("summary", {}, "Filter"),
    form(attributes, (values) => go(addressOf(values)), ...fields, tools),
  );
}
