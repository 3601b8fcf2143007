// What a version is: its held-out metrics, its columns and its settings.

import { link } from "../address.js";
import { curve } from "../curve.js";
import { h } from "../dom.js";
import { brief, counted, duration, number, percent, titled } from "../format.js";
import { leaves } from "../json.js";
import { allColumns, COLUMN_FACTS, imageFacts, ratingFacts, USES } from "../schema.js";
import { card, facts, folded, table, tiles } from "../widgets.js";

const SHOWN_SIGNS = 8;

export function overviewTab(_view, _reference, model) {
  const {
    rows,
    held_out_rows,
    loss,
    baseline_loss,
    clusters,
    silhouette,
    fit_seconds,
    curve: losses = [],
    ...others
  } = model.metrics;
  const shown = (value, format = number) => (typeof value === "number" ? format(value) : null);
  const headline = tiles([
    ["Training rows", shown(rows), shown(held_out_rows, (value) => `and ${number(value)} held out`)],
    [
      "Held-out loss",
      shown(loss),
      shown(baseline_loss, (value) => `against ${number(value)} for a plain guess`),
    ],
    ["Clusters", shown(clusters), shown(silhouette, (value) => `with a silhouette of ${value.toFixed(2)}`)],
    ["Fit", shown(fit_seconds, duration), `by ${model.method}`],
  ]);
  const points = [...losses.entries()].filter(([, value]) => value !== null);
  const measures = leaves(others).map(([[name, ...keys], value]) => [
    [titled(name), ...keys].join(" › "),
    brief(value),
  ]);
  return [
    card(null, headline),
    dataCard(model.schema),
    model.rules.length > 0 && rulesCard(model.rules),
    points.length > 1 && card("Training loss", curve(points)),
    h(
      "div.pair",
      card("Settings", settings(model)),
      measures.length > 0 && card("More metrics", facts(measures)),
    ),
  ];
}

function dataCard(schema) {
  if (schema.kind === "image") return card("Images", imageFacts(schema));
  if (schema.kind === "ratings") return card("Ratings", ratingFacts(schema));
  const use = ({ use }) => (use === "ignore" ? "Left out" : USES[use]);
  return card(
    "Columns",
    table([...COLUMN_FACTS, ["Kind", ({ kind }) => kind], ["Use", use]], allColumns(schema)),
  );
}

/** A wide table has a sign for each column, which would bury the rules between columns. */
function rulesCard(rules) {
  const columns = [
    ["Rule", ({ text }) => text],
    // Rounded down, so that only a rule that no row breaks has 100%.
    ["Rows that obey it", ({ share }) => percent(Math.floor(share * 1000 + 1e-6) / 1000)],
  ];
  const signs = rules.filter((rule) => rule.columns.length === 1);
  const others = rules.filter((rule) => rule.columns.length !== 1);
  if (signs.length <= SHOWN_SIGNS) return card("Rules", table(columns, [...others, ...signs]));
  return card(
    "Rules",
    others.length > 0 && table(columns, others),
    folded(`${counted(signs.length, "rule")} about single columns`, table(columns, signs)),
  );
}

function settings({ name, options, seed, operations, source, parent, job }) {
  const to = (text, ...parts) => h("a", { href: link(...parts) }, text);
  return facts([
    ...Object.entries(options).map(([option, value]) => [
      titled(option),
      value === null ? null : brief(value),
    ]),
    ["Seed", seed],
    ["Operations", operations.join(", ")],
    ["Made from", source && to(source, "models", source)],
    ["Follows", parent && to(`Version ${parent}`, "models", `${name}@${parent}`)],
    ["Job", job && to(job.slice(0, 8), "jobs", job)],
  ]);
}
