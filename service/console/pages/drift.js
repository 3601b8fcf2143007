// How recent traffic compares with the training data.

import { go, link, path } from "../address.js";
import { h } from "../dom.js";
import { cell, counted, number, percent, segmentName } from "../format.js";
import { get } from "../service.js";
import { badge, card, empty, folded, meter, notice, table, tiles } from "../widgets.js";

const QUANTILES = { p10: "10th percentile", median: "Median", p90: "90th percentile" };

export async function driftTab({ signal }, _reference, { name, version }) {
  const drift = await get(path("models", `${name}@${version}`, "drift"), signal);
  const refresh = h("button", { onclick: () => go() }, "Refresh");
  if (drift.status === "too few rows") {
    const text = `Drift compares the rows that this version is sent with its training data. It has seen ${counted(drift.rows, "row")} lately, and needs 100.`;
    return card(null, empty("Too little traffic to tell", text, refresh));
  }
  const { clusters } = await get(path("models", `${name}@${version}`, "clusters"), signal);
  const retrain =
    drift.drifted && h("a.button.primary", { href: link("train", { model: name }) }, "Retrain on new data");
  const verdict = drift.drifted
    ? "Recent traffic no longer looks like the training data."
    : "Recent traffic looks like the training data.";
  const { rate } = drift.anomalies;
  const figures = tiles([
    ["Sampled rows", number(drift.rows), "from recent traffic"],
    ["Drifted columns", drift.drifted_columns.length, `of ${drift.columns.length}`],
    ["Anomalies", rate === null ? null : [percent(rate), " ", flag(drift.anomalies)], "about 1% is ordinary"],
    ["Segment shift", [drift.clusters.psi.toFixed(2), " ", flag(drift.clusters)], "over 0.1 is notable"],
  ]);
  return [
    notice(
      drift.drifted ? "warning" : "good",
      h("div.toolbar", h("strong", verdict), h("div.actions", refresh, retrain)),
    ),
    card(null, figures),
    card(
      "Columns",
      h("p.quiet", "The shift is the population stability index, less what chance alone would give."),
      columnTable(drift.columns),
    ),
    drift.clusters.shares.length > 0 && card("Segments", segmentTable(drift.clusters, clusters)),
  ];
}

const flag = ({ drifted }) => drifted && badge("warning", "Drifted");

function columnTable(shifts) {
  const furthest = shifts.toSorted((one, other) => other.psi - one.psi);
  const scale = Math.max(0.25, furthest[0].psi);
  const columns = [
    ["Column", described],
    [
      "Shift",
      ({ psi, drifted }) => [meter(psi / scale, drifted ? "warning" : "plain"), psi.toFixed(2)],
      "metered",
    ],
  ];
  return table(columns, furthest);
}

function described(shift) {
  const parts = [
    ["", ([name]) => name],
    ["In training", ([, before]) => before, "number"],
    ["Now", ([, , now]) => now, "number"],
  ];
  return [
    h("strong", shift.name),
    " ",
    flag(shift) || (shift.new_categories.length > 0 && badge("plain", "New values")),
    shift.change && h("p.change", shift.change),
    folded("Compare", table(parts, comparison(shift))),
  ];
}

/** Each row is [what is compared, in training, now]. */
function comparison({ quantiles, training_quantiles, categories, new_categories, unknown, ...gaps }) {
  const quantile = ([key, title]) => [title, cell(training_quantiles[key]), `about ${cell(quantiles[key])}`];
  const shares = (name, before, now) => [name, percent(before), percent(now)];
  const unnamed = new_categories.reduce((rest, { share }) => rest - share, unknown);
  return [
    ...(quantiles ? Object.entries(QUANTILES).map(quantile) : []),
    ...new_categories.map(({ value, share }) => shares([value, " ", badge("plain", "New")], 0, share)),
    ...(unnamed >= 0.001 ? [shares(h("span.quiet", "Rare new values"), 0, unnamed)] : []),
    ...categories.map(({ value, training_share, share }) => shares(cell(value), training_share, share)),
    shares(h("span.quiet", "Gaps"), gaps.training_missing, gaps.missing),
  ];
}

function segmentTable({ shares, training_shares }, clusters) {
  const part = (title, values) => [
    title,
    ({ cluster }) => [meter(values[cluster]), percent(values[cluster])],
    "metered",
  ];
  const segment = ["Segment", segmentName];
  return table([segment, part("In training", training_shares), part("Now", shares)], clusters);
}
