// How recent traffic compares with the training data.

import { go, link, path } from "../address.js";
import { h } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { get } from "../service.js";
import { badge, card, empty, meter, notice, table, tiles } from "../widgets.js";

export async function driftTab({ signal }, _reference, { name, version }) {
  const drift = await get(path("models", `${name}@${version}`, "drift"), signal);
  const refresh = h("button", { onclick: () => go() }, "Refresh");
  if (drift.status === "too few rows") {
    const text = `Drift compares the rows that this version is sent with its training data. It has seen ${counted(drift.rows, "row")} lately, and needs 100.`;
    return card(null, empty("Too little traffic to tell", text, refresh));
  }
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
    ["Cluster shift", [drift.clusters.psi.toFixed(2), " ", flag(drift.clusters)], "over 0.1 is notable"],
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
    drift.clusters.shares.length > 0 && card("Clusters", clusterTable(drift.clusters)),
  ];
}

const flag = ({ drifted }) => drifted && badge("warning", "Drifted");

function columnTable(shifts) {
  const furthest = shifts.toSorted((one, other) => other.psi - one.psi);
  const scale = Math.max(0.25, furthest[0].psi);
  const columns = [
    ["Column", (shift) => [h("strong", shift.name), " ", flag(shift)]],
    [
      "Shift",
      ({ psi, drifted }) => [meter(psi / scale, drifted ? "warning" : "plain"), psi.toFixed(2)],
      "metered",
    ],
    ["Gaps in training", ({ training_missing }) => percent(training_missing), "number wide"],
    ["Gaps now", ({ missing }) => percent(missing), "number wide"],
  ];
  return table(columns, furthest);
}

function clusterTable({ shares, training_shares }) {
  const part = (title, values) => [
    title,
    (cluster) => [meter(values[cluster]), percent(values[cluster])],
    "metered",
  ];
  return table(
    [["Cluster", (cluster) => cluster], part("In training", training_shares), part("Now", shares)],
    [...shares.keys()],
  );
}
