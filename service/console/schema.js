// What a stored schema says of its columns, images or ratings.

import { h } from "./dom.js";
import { brief, counted, number, percent } from "./format.js";
import { facts } from "./widgets.js";

/** An ordinary cell of a column, as JSON has it. */
function typicalCell({ kind, values, typical }) {
  if (kind === "datetime") return new Date(typical * 1000).toISOString().replace(/(T00:00:00)?\.000Z$/, "");
  if (kind === "text") return "";
  return values.length ? values[typical] : typical;
}

/** A table's inputs, labels and columns left out, as one list. Each has a `use`; only inputs have a `kind`. */
export function allColumns(schema) {
  const withheld = new Map(Object.entries(schema.withheld ?? {})); // an upload of format 1 has none
  return [
    ...schema.columns.map((column) => ({ ...column, use: "input", withheld: withheld.get(column.name) })),
    ...schema.labels.map((name) => ({ name, use: "label" })),
    ...schema.left_out.map((column) => ({ ...column, use: "ignore" })),
  ];
}

export const USES = { input: "Input", label: "Label", ignore: "Ignore" };

/** The parts of a `table` of `allColumns` that say what each holds. */
export const COLUMN_FACTS = [
  ["Column", ({ name }) => h("strong", name)],
  ["Holds", (column) => h("span.quiet", contents(column)), "wide"],
  ["Gaps", ({ missing }) => (missing ? percent(missing) : ""), "number wide"],
];

/** What a column holds, in a few words, or why it is left out. */
export function contents(column) {
  if (column.use !== "input") return column.reason ? `Left out: ${column.reason}` : "";
  if (column.withheld) return `Withheld: ${column.withheld}`;
  if (column.kind === "boolean" && column.values[0] === "") return `${brief(column.values[1])}, or blank`;
  if (column.kind === "text") return "Text, read by its spelling";
  if (column.kind === "duration") return `Around ${brief(column.typical)} seconds`;
  if (column.values.length > 4)
    return `${counted(column.values.length, "value")}: ${brief(column.values.slice(0, 3))}, …`;
  return column.values.length ? brief(column.values) : `Around ${brief(typicalCell(column))} ${column.unit}`;
}

export function imageFacts({ shape: [height, width, channels = 1], pixel_range: [low, high] }) {
  return facts([
    ["Size", `${width} × ${height} pixels`],
    ["Channels", channels],
    ["Pixel range", `${number(low)} to ${number(high)}`],
  ]);
}

export function ratingFacts({ user, item, rating, items, levels }) {
  return facts([
    ["Columns", `${user}, ${item} and ${rating}`],
    ["Items", number(items.length)],
    ["Scale", `${number(Math.min(...levels))} to ${number(Math.max(...levels))}`],
  ]);
}

/** A row to start from: a table's typical cells, or a user who likes the most rated items. None for images. */
export function exampleRow({ kind, columns, items, levels }) {
  if (kind === "table")
    return Object.fromEntries(columns.map((column) => [column.name, typicalCell(column)]));
  return kind === "ratings"
    ? Object.fromEntries(items.slice(0, 3).map((item) => [item, Math.max(...levels)]))
    : null;
}
