// The parts of a result that read the same for one row and for many.

import { h } from "../dom.js";
import { brief, percent } from "../format.js";
import { image } from "./pictures.js";

const ESTIMATE = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 5,
  maximumFractionDigits: 4,
  roundingPriority: "morePrecision",
  useGrouping: false,
});

/** A cell of a `column`, in a sentence, where a dash would not read as a gap. */
export const spoken = (column, value) => (value === null || value === "" ? "blank" : column.text(value));

/**
 * A row's reasons, one for each cell, as texts in the user's own heading and spelling. `expected` is null if the
 * model expected that very cell. `rules` are those that the cell breaks, and that no earlier one does.
 */
export function reasonsOf({ fields, columns }, at) {
  const told = new Set([null]);
  return [...Map.groupBy(fields.reasons[at], ({ column }) => column)].map(([name, reasons]) => {
    const [{ value, expected }] = reasons;
    const own = columns.find(({ input }) => input === name);
    const column = own ?? { name, text: brief }; // an item that was rated
    return {
      name: column.name,
      value: spoken(column, own && value !== null ? own.cells[at] : value),
      expected: expected === value ? null : spoken(column, estimate(expected)),
      rules: reasons.map(({ rule }) => rule).filter((rule) => !told.has(rule) && told.add(rule)),
    };
  });
}

/** An expected number is in its column's own steps. If that has none, it comes with all of a double's digits. */
const estimate = (value) =>
  typeof value === "number" && Number(value.toPrecision(13)) !== value
    ? Number(ESTIMATE.format(value))
    : value;

/** A category's probability, or a number's interval. */
export function confidenceText(column, confidence) {
  if (confidence === null || confidence === undefined) return null;
  return Array.isArray(confidence)
    ? confidence.map((end) => column.text(estimate(end))).join(" to ")
    : `${percent(confidence)} sure`;
}

export const isChanged = ({ fields }, at, { input }) => fields.changed?.[at].includes(input);

/** A user's items as [item, rating], the highest rated first. */
export const byRating = (ratings) => Object.entries(ratings).sort((one, other) => other[1] - one[1]);

/**
 * The pictures that an answer has of each image, as [title, draw(at)].
 * Errors share one scale, on which the median image's largest is white.
 */
export function pictureKinds({ kind, fields, images, schema }) {
  if (kind !== "image") return [];
  const errors = fields.anomaly_maps ?? fields.column_errors;
  const largest = (part) =>
    Array.isArray(part) ? part.reduce((most, own) => Math.max(most, largest(own)), 0) : part;
  const peaks = errors?.map(largest).sort((one, other) => one - other);
  const scale = peaks && { shape: schema?.shape, pixel_range: [0, peaks[peaks.length >> 1] || 1] };
  const kinds = [
    images && ["Sent", (at) => image(images[at], "The image that was sent", schema)],
    fields.outputs && ["Returned", (at) => image(fields.outputs[at], "The image that came back", schema)],
    errors && ["Error", (at) => image(errors[at], "Each pixel's error", scale)],
  ];
  return kinds.filter(Boolean);
}

export const quiet = (...content) => h("span.quiet", content);
