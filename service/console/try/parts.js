// The parts of a result that read the same for one row and for many.

import { h } from "../dom.js";
import { cell, number, percent } from "../format.js";
import { image } from "./pictures.js";

/** A cell in a sentence, where a dash would not read as a gap. */
export const spoken = (value) => (value === null || value === "" ? "blank" : cell(value));

/** What the model expected of a reason's cell, or null if that is the cell itself, which is then merely rare. */
export function expectedText({ kind }, { value, expected }) {
  if (expected === value) return null;
  return kind === "ratings" ? number(expected) : spoken(expected); // a table's is in its column's own steps
}

/** A category's probability, or a number's interval. */
export function confidenceText(confidence) {
  if (confidence === null || confidence === undefined) return null;
  return Array.isArray(confidence) ? confidence.map(cell).join(" to ") : `${percent(confidence)} sure`;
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
