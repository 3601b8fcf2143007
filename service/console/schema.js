// What a stored schema says of its columns, images or ratings.

import { h } from "./dom.js";
import { cell, counted, number, percent } from "./format.js";
import { facts } from "./widgets.js";

const LISTED = 4; // of a category's values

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
  ["Holds", (column) => h("span.quiet", contents(column))],
  ["Gaps", ({ missing }) => (missing ? percent(missing) : ""), "number wide"],
];

/** What a column holds, in a few words, or why it is left out. */
export function contents(column) {
  if (column.use !== "input") return column.reason ? `Left out: ${column.reason}` : "";
  if (column.withheld) return `Withheld: ${column.withheld}`;
  if (column.kind === "boolean" && column.values[0] === "") return `${cell(column.values[1])}, or blank`;
  if (column.kind === "text") return "Text, read by its spelling";
  if (column.summary) return range(column.summary);
  const { values, digits } = column;
  const first = (count) => values.slice(0, count).map((value) => cell(value).padStart(digits, "0"));
  if (values.length <= LISTED) return first(LISTED).join(", ");
  return `${counted(values.length, "value")}: ${first(LISTED - 1).join(", ")}, …`;
}

/** These are cells as the file wrote them. A version from 0.1.0 has them only from a sample of its rows. */
function range({ min, median, max, sampled }) {
  const text = min === max ? `Always ${min}` : `${min} to ${max}, typically ${median}`;
  return sampled ? `${text} (in a sample)` : text;
}

export function imageFacts({ shape: [height, width, channels = 1], pixel_range: [low, high] }) {
  return facts([
    ["Size", `${width} × ${height} pixels`],
    ["Channels", channels],
    ["Pixel range", `${cell(low)} to ${cell(high)}`],
  ]);
}

export function ratingFacts({ user, item, rating, items, levels }) {
  return facts([
    ["Columns", `${user}, ${item} and ${rating}`],
    ["Items", number(items.length)],
    ["Scale", `${cell(Math.min(...levels))} to ${cell(Math.max(...levels))}`],
  ]);
}

/** A row to start from: an ordinary real one, or a user who likes the most rated items. None for images. */
export function exampleRow({ kind, columns, items, levels }, example) {
  if (kind === "table") return example ?? Object.fromEntries(columns.map(({ name }) => [name, null]));
  return kind === "ratings"
    ? Object.fromEntries(items.slice(0, 3).map((item) => [item, Math.max(...levels)]))
    : null;
}
