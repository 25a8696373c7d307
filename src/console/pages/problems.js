// What is wrong, worst first, each with the fix that `doctor` prints.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { capitalised, link, notice, prose, toneOf } from "./parts.js";
import { address } from "./route.js";

/** @import { Pipeline, Problem } from "./types.js" */
/** @typedef {Problem & { names: string[], alike: number }} Shared */

const PROBLEMS_SHOWN = 3;
const NAMES_SHOWN = 4;
/** The view where the finding of a check can be acted on. */
const VIEWS = new Map([
  ["dead-letters", ["dead", "See dead letters"]],
  ["scheduled", ["scheduled", "See scheduled events"]],
  ["handler", ["handlers", "See handlers"]],
]);

/**
 * A server that is away is one problem, however many pipelines it holds up. Its text may name each
 * one's slot or table, so those with the same check and fix count as the same.
 * @param {Pipeline[]} pipelines
 * @returns {Shared[]}
 */
function distinctProblems(pipelines) {
  const all = pipelines.flatMap(({ name, problems }) => problems.map((one) => ({ ...one, name })));
  const kindOf = (/** @type {Problem} */ { level, check, text, fix }) =>
    [level, check, pipelines.length > 1 ? (fix ?? text) : text].join(" ");
  return [...Map.groupBy(all, kindOf).values()]
    .map((same) => ({
      ...same[0],
      names: [...new Set(same.map(({ name }) => name))],
      alike: new Set(same.map(({ text }) => text)).size - 1,
    }))
    .sort((a, b) => a.level.localeCompare(b.level) || b.names.length - a.names.length);
}

/** @param {string[]} names */
function pipelineLinks(names) {
  const links = names.slice(0, NAMES_SHOWN).map((name) => link(name, address(name)));
  const more = names.length - links.length;
  return h("span", { class: "names" }, links, more > 0 && `and ${number(more)} more`);
}

/**
 * @param {Shared} problem
 * @param {boolean} withNames
 */
function problemItem({ level, check, text, fix, names, alike }, withNames) {
  const [view, label] = (names.length === 1 && VIEWS.get(check)) || [];
  const title = [
    withNames && pipelineLinks(names),
    `${capitalised(check.replaceAll("-", " "))}: `,
    prose(text),
    alike > 0 && h("span", { class: "muted" }, ` (and ${number(alike)} like it)`),
  ];
  const open = view && link(label, address(names[0], view), { class: "button" });
  const shown = notice(toneOf(level), title, fix && ["Fix: ", prose(fix)], open);
  return h("li", { "data-key": `${check} ${names[0]}`, "aria-label": level }, shown);
}

/** @param {Pipeline[]} pipelines */
export function problemList(pipelines) {
  const items = distinctProblems(pipelines).map((one) => problemItem(one, pipelines.length > 1));
  if (items.length === 0) {
    if (pipelines.every(({ checked_at }) => checked_at))
      return notice("good", "Nothing needs attention");
    return notice("wait", prose("Nothing wrong so far. The checks of `doctor` are still running."));
  }
  const rest = items.splice(PROBLEMS_SHOWN);
  return h(
    "section",
    { class: "problems", "aria-label": "Needs attention" },
    h("ul", {}, items),
    rest.length > 0 &&
      h("details", {}, h("summary", {}, count(rest.length, "more problem")), h("ul", {}, rest)),
  );
}
