// The training loss as a line chart.

import { h, svg } from "./dom.js";
import { number } from "./format.js";

/** `points` are two or more of [progress, loss]. `end` labels the last one. */
export function curve(points, end = "End") {
  const losses = points.map(([, loss]) => loss);
  const ticks = roundTicks(Math.min(...losses), Math.max(...losses));
  const [left, right, bottom, top] = [points[0][0], points.at(-1)[0], ticks[0], ticks.at(-1)];
  const y = (loss) => (100 * (top - loss)) / (top - bottom);
  const line = points
    .map(([at, loss]) => `${(100 * (at - left)) / (right - left || 1)},${y(loss)}`)
    .join(" ");
  // Only the lines stretch with the page. The labels are HTML, so that they keep their size on a phone.
  const plot = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    ticks.map((tick) => svg("path", { class: "rule", d: `M0 ${y(tick)}H100` })),
    svg("polygon", { points: `0,100 ${line} 100,100` }),
    svg("polyline", { points: line }),
  );
  const label = `The loss went from ${number(losses[0])} to ${number(losses.at(-1))}`;
  const levels = h(
    "div.levels",
    ticks.toReversed().map((tick) => h("span", number(tick))),
  );
  return h(
    "div.curve",
    { role: "img", "aria-label": label },
    levels,
    plot,
    h("div.ends", h("span", "Start"), h("span", end)),
  );
}

/** A few evenly spaced round numbers that span `low` to `high`. */
function roundTicks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length: count }, (_, at) => (first + at) * step);
}
