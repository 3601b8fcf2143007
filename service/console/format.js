// Values as people read them.

const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const LARGE = new Intl.NumberFormat("en", { maximumFractionDigits: 1, useGrouping: "min2" });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const LISTED = 8;

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  return (size < 1000 ? SMALL : LARGE).format(value);
}

export const percent = (share) => PERCENT.format(share);
export const moment = (time) => MOMENT.format(new Date(time));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const segmentName = ({ cluster, name }) => (name ? `${cluster}: ${name}` : String(cluster));

/** What one input is called, by the kind of a model's data. */
export const NOUNS = { table: "row", image: "image", ratings: "user" };

export function bytes(count) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${Number((count / 1000 ** step).toPrecision(3))} ${["bytes", "kB", "MB", "GB", "TB"][step]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(seconds < 10 ? 2 : 3))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** One of the service's names, such as `batch_size`, as a label. Not for the user's own names. */
export const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** One of the user's cells, whole and exact. `number` and `brief` round, so they suit only a model's figures. */
export function cell(value) {
  if (value === null || value === undefined) return "–";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** Any JSON value on one line. */
export function brief(value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "number") return number(value);
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value))
    return brief(Object.entries(value).map(([key, part]) => `${key}: ${brief(part)}`));
  return value.slice(0, LISTED).map(brief).join(", ") + (value.length > LISTED ? ", …" : "");
}
