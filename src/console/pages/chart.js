// Charts of the last hour. The drawing stretches to any width, so its labels are HTML around it.

import { h, svg, update } from "./dom.js";
import { clock, duration } from "./format.js";

/** @import { Figure } from "./format.js" */
/** @typedef {{ name: string, values: Figure[], tone: string }} Series */

const WIDTH = 600;
const HEIGHT = 100;
// A console that has just started has less than an hour to show.
const LEAST_SPAN_S = 60;

/**
 * The least of 1, 2, 4, 10, 20 and so on that no value exceeds, in units of 1024 for bytes.
 * @param {Figure[]} values
 * @param {number} unit
 */
function ceiling(values, unit = 1000) {
  const most = Math.max(1, ...values.map((value) => value ?? 0));
  const scale = unit ** Math.floor(Math.log(most) / Math.log(unit));
  const steps = [1, 2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600];
  return (steps.find((step) => step * scale >= most) ?? unit) * scale;
}

/** @param {number[]} times */
function timeAxis(times) {
  const end = times[times.length - 1];
  const span = Math.max(end - times[0], LEAST_SPAN_S);
  return { span, xs: times.map((time) => WIDTH - ((end - time) / span) * WIDTH) };
}

/**
 * A line with the area under it, and a gap wherever a value is unknown.
 * @param {number[]} xs
 * @param {Omit<Series, "name">} series
 * @param {number} top
 */
function line(xs, { values, tone }, top) {
  let stroke = "";
  let area = "";
  for (const [i, value] of values.entries()) {
    if (typeof value !== "number") continue;
    const x = xs[i].toFixed(1);
    const point = `${x} ${(HEIGHT - (value / top) * HEIGHT).toFixed(1)}`;
    const isFirst = typeof values[i - 1] !== "number";
    stroke += `${isFirst ? "M" : "L"}${point}`;
    area += `${isFirst ? `M${x} ${HEIGHT}` : ""}L${point}`;
    if (typeof values[i + 1] !== "number") area += `V${HEIGHT}z`;
  }
  const paths = [
    svg("path", { class: "area", d: area }),
    svg("path", { class: "line", d: stroke }),
  ];
  return svg("g", { class: tone }, paths);
}

const CANVAS = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };

/**
 * @param {number[]} times
 * @param {Figure[]} values
 */
export function sparkline(times, values) {
  const drawn = line(timeAxis(times).xs, { values, tone: "wait" }, ceiling(values));
  return svg("svg", { ...CANVAS, class: "sparkline", "aria-hidden": "true" }, drawn);
}

/**
 * @param {string} title
 * @param {number[]} times in Unix seconds
 * @param {Series[]} series
 * @param {(value: Figure) => string} write
 * @param {number} [unit]
 */
export function chart(title, times, series, write, unit) {
  const legend = (/** @type {number} */ i) =>
    series.map(({ name, values, tone }) =>
      h("span", { class: `key ${tone}` }, `${name} `, h("b", {}, write(values.at(i)))),
    );
  const caption = h("figcaption", {}, h("h3", {}, title), h("p", {}, legend(-1)));
  if (times.length < 2) {
    const waiting = h("p", { class: "plot muted" }, "The first figures come in a few seconds.");
    return h("figure", { class: "chart" }, caption, waiting);
  }

  const { span, xs } = timeAxis(times);
  const all = series.flatMap(({ values }) => values);
  const top = ceiling(all, unit);
  const peak = write(Math.max(...all.map((value) => value ?? 0)));
  const label = `${title} over the last ${duration(span)}, at most ${peak}`;

  /** @param {PointerEvent & { currentTarget: HTMLElement }} event */
  const point = ({ type, clientX, currentTarget: plot }) => {
    const cursor = /** @type {HTMLElement} */ (plot.querySelector(".cursor"));
    cursor.hidden = type === "pointerleave";
    const { left, width } = plot.getBoundingClientRect();
    const distances = xs.map((x) => Math.abs(x / WIDTH - (clientX - left) / width));
    const i = distances.indexOf(Math.min(...distances));
    cursor.style.left = `${(xs[i] / WIDTH) * 100}%`;
    cursor.classList.toggle("right", xs[i] > WIDTH / 2);
    update(cursor, h("p", {}, h("span", {}, clock(times[i] * 1000)), legend(i)));
  };

  const plot = h(
    "div",
    { class: "plot", onpointermove: point, onpointerleave: point },
    svg(
      "svg",
      { ...CANVAS, role: "img", "aria-label": label },
      svg("path", {
        class: "grid",
        d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}M0 ${HEIGHT}H${WIDTH}`,
      }),
      series.map((one) => line(xs, one, top)),
    ),
    h("div", { class: "cursor", hidden: true, "data-keep": true }),
  );
  /**
   * @param {string} name
   * @param {string[]} labels
   */
  const axis = (name, labels) =>
    h(
      "div",
      { class: name, "aria-hidden": "true" },
      labels.map((text) => h("span", {}, text)),
    );
  const values = axis(
    "values",
    [top, top / 2, 0].map((value) => write(value)),
  );
  const ages = axis("ages", [`${duration(span)} ago`, "now"]);
  return h("figure", { class: "chart" }, caption, values, plot, ages);
}
