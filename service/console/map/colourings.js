// The ways to colour a map. Each sorts its rows into groups, which are the legend's entries.
// A row is its index in the map's lists, and a group has a `name`, its `rows`, a `colour` and a `sign`.

import { h } from "../dom.js";

// The report's colours, which readers with any common colour blindness can tell apart.
export const PALETTE =
  "#3f90da #ffa90e #bd1f01 #94a4a2 #832db6 #a96b59 #e76300 #b9ac70 #717581 #92dadd".split(" ");
const VIRIDIS = ["#482878", "#38598c", "#25858e", "#2ab07f", "#86d549", "#fde725"];
const FAINT = "#b4bcc680";
const SIGNS = ["●", "▲"]; // the second ten groups differ from the first in shape
const MOST_GROUPS = PALETTE.length * SIGNS.length;
const SCORE_BANDS = [
  { name: "Up to 0.5", limit: 0.5, colour: PALETTE[9] },
  { name: "0.5 to 0.8", limit: 0.8, colour: PALETTE[0] },
  { name: "0.8 to 1", limit: 1, colour: PALETTE[1] },
  { name: "Over 1: an anomaly", limit: Infinity, colour: PALETTE[2], sign: SIGNS[1], layer: 1 },
];

/** Each colouring has a `key` for the URL, a `title`, a `family`, `groups()` and perhaps its `column`. */
export function colourings(map, segments) {
  const all = [...map.rows.keys()];
  const bySegment = () => segmentGroups(all, map.clusters, segments);
  const byScore = () => scoreGroups(all, map.anomaly_scores);
  const byColumn = (column) => ({
    key: `column:${column.name}`,
    title: column.name,
    family: column.role === "label" ? "Labels" : "Columns",
    column,
    groups: () => (column.values ? rangeGroups : valueGroups)(all, column),
  });
  return [
    { key: "segment", title: "Segment", family: "Model", groups: bySegment },
    map.anomaly_scores && { key: "score", title: "Anomaly score", family: "Model", groups: byScore },
    ...map.columns.filter(({ role }) => role !== "id").map(byColumn),
  ].filter(Boolean);
}

/** A group's colour and shape, to stand before its name. */
export const swatch = ({ colour = FAINT, sign = SIGNS[0] } = {}) =>
  h("span.swatch", { "aria-hidden": "true", style: { color: colour } }, sign);

function segmentGroups(all, clusters, segments) {
  const members = Map.groupBy(all, (row) => clusters[row]);
  const group = ({ cluster, name }) => ({
    cluster,
    name,
    tag: `${cluster}`,
    rows: members.get(cluster) ?? [],
  });
  return coloured(segments.map(group));
}

function scoreGroups(all, scores) {
  const bandOf = (row) => scores[row] !== null && SCORE_BANDS.find(({ limit }) => scores[row] <= limit);
  const members = Map.groupBy(all, bandOf);
  const bands = SCORE_BANDS.map((band) => ({ sign: SIGNS[0], ...band, rows: members.get(band) ?? [] }));
  return [...bands, ...faint("Not scored", members.get(false))];
}

function valueGroups(all, { cells }) {
  const members = Map.groupBy(all, (row) => cells[row]);
  const names = [...members.keys()].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
  const groups = names.map((name) => ({ name, tag: name, rows: members.get(name) }));
  return [...coloured(groups), ...faint("Blank", members.get(""))];
}

/** Ranges with about as many rows in each, named by their own first and last cells. Ties stay together. */
function rangeGroups(all, { cells, values }) {
  const { true: known = [], false: blank } = Object.groupBy(all, (row) => values[row] !== null);
  known.sort((one, other) => values[one] - values[other]);
  const ties = [...Map.groupBy(known, (row) => values[row]).values()];
  const ranges = [];
  for (let taken = 0; ties.length; taken += ranges.at(-1).length) {
    const left = VIRIDIS.length - ranges.length;
    const rows = ties.shift();
    while (rows.length < (known.length - taken) / left && ties.length >= left) rows.push(...ties.shift());
    ranges.push(rows);
  }
  const group = (rows, at) => {
    const [first, last] = [rows[0], rows.at(-1)];
    const name = values[first] === values[last] ? cells[first] : `${cells[first]} to ${cells[last]}`;
    const step = Math.round((at * (VIRIDIS.length - 1)) / Math.max(1, ranges.length - 1));
    return { name, rows, colour: VIRIDIS[step], sign: SIGNS[0] };
  };
  return [...ranges.map(group), ...faint("Blank", blank)];
}

/** The largest groups have colours of their own, and the rest share one. */
function coloured(groups) {
  const bySize = groups.toSorted((one, other) => other.rows.length - one.rows.length);
  const others = new Set(bySize.slice(MOST_GROUPS));
  const paint = (group, at) => ({
    ...group,
    colour: PALETTE[at % PALETTE.length],
    sign: SIGNS[Math.floor(at / PALETTE.length)],
  });
  const rest = [...others].flatMap(({ rows }) => rows);
  const name = `${others.size.toLocaleString("en")} more`;
  return [...groups.filter((group) => !others.has(group)).map(paint), ...faint(name, rest)];
}

const faint = (name, rows) =>
  rows?.length ? [{ name, rows, colour: FAINT, sign: SIGNS[0], layer: -1 }] : [];
