// Line drawings on a grid of 20 by 20. Each stands beside a word, so screen readers skip them.

import { svg } from "./dom.js";

const CIRCLE = "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15";
const PATHS = {
  overview: "M2.5 10.5h3l2.5-6 4 11 2.5-5h3",
  events: "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
  dead: "M17.5 9V4.5h-15v11h8M2.5 5l7.5 6 7.5-6M13.5 12.5l4 4m0-4l-4 4",
  handlers: "M11 2.5l-7 9h5.5l-.5 6 7-9h-5.5z",
  scheduled: "M3 4.5h14v12.5h-14zM3 8.5h14M7 2.5v3M13 2.5v3",
  replay: "M3.5 3.5v4h4M3.7 7.5a6.8 6.8 0 1 1-.3 4",
  actions: "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h3",
  table: "M4 5c0-3.3 12-3.3 12 0s-12 3.3-12 0v10c0 3.3 12 3.3 12 0v-10M4 10c0 3.3 12 3.3 12 0",
  relay: "M17.5 2.5l-15 6 6 3 3 6zM8.5 11.5l9-9",
  kafka: "M2.5 6h15v8h-15zM6.5 6v8M10 6v8M13.5 6v8",
  inbox: "M2.5 11l2.5-7h10l2.5 7v5h-15zM2.5 11h4.5l1 2h4l1-2h4.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M13 13l4 4",
  good: `${CIRCLE}M6.8 10.2l2.2 2.2 4.2-4.6`,
  warn: "M10 3l8 13.5h-16zM10 8.5v3.5M10 14.2v.1",
  bad: `${CIRCLE}M7.5 7.5l5 5m0-5l-5 5`,
  wait: `${CIRCLE}M10 6v4.2l2.8 1.6`,
  quiet: `${CIRCLE}M7 10h6`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
