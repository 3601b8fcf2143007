// What a version is for and what it is: its metrics, segments, columns, rules and settings.

import { link, path } from "../address.js";
import { curve } from "../curve.js";
import { h } from "../dom.js";
import { brief, counted, duration, number, percent, segmentName, titled } from "../format.js";
import { leaves } from "../json.js";
import { standing } from "../outcomes.js";
import { allColumns, COLUMN_FACTS, imageFacts, ratingFacts, USES } from "../schema.js";
import { get } from "../service.js";
import { tasksFor } from "../try/tasks.js";
import { card, facts, folded, meter, notice, table, tiles } from "../widgets.js";

const SHOWN_SIGNS = 8;
const SHOWN_SEGMENTS = 6;
const SHORTCUTS = ["anomalies", "gaps", "segments", "similar", "synthetic"]; // of the tasks in Try it

export async function overviewTab({ signal }, reference, model) {
  // The rest of the page is worth showing even if the version is damaged.
  const described = await get(path("models", `${model.name}@${model.version}`, "clusters"), signal).catch(
    () => null,
  );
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
    ["Segments", shown(clusters), shown(silhouette, (value) => `with a silhouette of ${value.toFixed(2)}`)],
    ["Indexed for similar", shown(model.index?.rows), model.index && indexIds(model.index)],
    ["Fit", shown(fit_seconds, duration), `by ${model.method}`],
  ]);
  const points = [...losses.entries()].filter(([, value]) => value !== null);
  const measures = leaves(others).map(([[name, ...keys], value]) => [
    [titled(name), ...keys].join(" › "),
    brief(value),
  ]);
  return [
    verdictNotice(reference, model),
    shortcuts(reference, model),
    card(null, headline),
    described?.clusters.length > 1 && segmentsCard(reference, described.clusters),
    dataCard(model),
    model.rules.length > 0 && rulesCard(model.rules),
    points.length > 1 && card("Training loss", curve(points)),
    h(
      "div.pair",
      card("Settings", settings(model)),
      measures.length > 0 && card("More metrics", facts(measures)),
    ),
  ];
}

const indexIds = ({ id }) => (id ? `training rows, by ${id}` : "training rows, by their position");

function verdictNotice(reference, model) {
  const { tone, title, reason } = standing(model);
  if (!reason) return null;
  const compare = h("a.button", { href: link("models", reference, "versions") }, "Compare and promote");
  return notice(tone, h("div.toolbar", h("p", h("strong", `${title}. `), reason), compare));
}

function shortcuts(reference, { operations, schema: { kind } }) {
  const shortcut = ({ name: task, title, about }) => {
    const href = link("models", reference, "try", { task });
    return h("li", h("a", { href }, h("strong", title), h("span.hint", about.split(/(?<=\.) /)[0])));
  };
  const offered = tasksFor({ kind, operations }).filter(({ name }) => SHORTCUTS.includes(name));
  return h("ul.shortcuts", { "aria-label": "What to do with it" }, offered.map(shortcut));
}

function segmentsCard(reference, clusters) {
  const largest = clusters.toSorted((one, other) => other.share - one.share).slice(0, SHOWN_SEGMENTS);
  const columns = [
    ["Segment", segmentName],
    ["Share", ({ share }) => [meter(share), percent(share)], "metered"],
  ];
  const which = largest.length < clusters.length ? `all ${clusters.length}` : "them";
  const map = h("a", { href: link("models", reference, "map") }, `See ${which} on the map`);
  return card(null, h("div.toolbar", h("h2", "Segments"), map), table(columns, largest));
}

function dataCard({ schema, index }) {
  if (schema.kind === "image") return card("Images", imageFacts(schema));
  if (schema.kind === "ratings") return card("Ratings", ratingFacts(schema));
  const use = ({ use }) => ({ ...USES, ignore: "Left out", id: "Id" })[use];
  const columns = allColumns(schema).map((column) =>
    column.name === index?.id ? { name: column.name, use: "id" } : column,
  );
  return card(
    "Columns",
    table([...COLUMN_FACTS, ["Kind", ({ kind }) => kind, "wide"], ["Use", use]], columns),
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
