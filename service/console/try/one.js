// The result for a single row or image.

import { codeBlock } from "../code.js";
import { h } from "../dom.js";
import { brief, cell, counted, number, percent, segmentName } from "../format.js";
import { isOdd, scoreText } from "../scores.js";
import { badge, meter, notes, table, tiles } from "../widgets.js";
import { byRating, confidenceText, isChanged, pictureKinds, quiet, reasonsOf } from "./parts.js";

const MOST_BARS = 256;

export function oneRow(answer) {
  const row = Object.fromEntries(Object.entries(answer.fields).map(([name, entries]) => [name, entries[0]]));
  const { anomaly_scores: score, clusters: cluster, ids, distances } = row;
  const segment = answer.segment(cluster);
  const shown = (value, format = brief) => (value === undefined ? null : format(value));
  const verdict = isOdd(score) ? badge("warning", "Odd: over 1") : badge("good", "Ordinary: not over 1");
  const figures = tiles([
    ["Anomaly score", shown(score, scoreText), verdict],
    ["Error", shown(row.errors), "the mean over its cells"],
    ["Cells changed", row.changed?.length],
    ["Segment", shown(cluster), segment.name],
    ["Distance", ids ? null : shown(distances), "from its centre"],
    ["Node", shown(row.nodes)],
    ...Object.entries(row.predictions ?? {}).map(([column, value]) => [column, brief(value), "predicted"]),
  ]);
  const pictures = pictureKinds(answer).map(([title, draw]) =>
    h("figure", draw(0), h("figcaption.quiet", title)),
  );
  const memberships = row.memberships?.map((share, own) => [segmentName(answer.segment(own)), share]);
  return [
    figures,
    notes(segment.traits.map(({ text }) => text)),
    row.codes && codeBars(row.codes),
    row.reasons && reasonTable(reasonsOf(answer, 0), isOdd(score)),
    ids && neighbourTable(ids, distances),
    memberships && shareTable("Segment", "Membership", memberships),
    Object.entries(row.probabilities ?? {}).map(([column, classes]) =>
      shareTable(column, "Probability", Object.entries(classes)),
    ),
    pictures.length > 0 && h("div.gallery.large", pictures),
    row.outputs && answer.kind === "table" && cellTable(answer, row),
    row.outputs && answer.kind === "ratings" && ratingTable(row.outputs),
  ];
}

function codeBars(code) {
  const largest = Math.max(...code.map(Math.abs)) || 1;
  const bar = (value) => h("span", { title: number(value), style: { "--value": value / largest } });
  return [
    h("h3", `A code of ${counted(code.length, "number")}`),
    h("div.code-bars", { role: "img", "aria-label": "The code as bars" }, code.slice(0, MOST_BARS).map(bar)),
    codeBlock("The code", code.map(number).join("  ")),
  ];
}

function reasonTable(reasons, isAtFault) {
  const columns = [
    [isAtFault ? "At fault" : "Least expected", ({ name }) => h("strong", name)],
    ["Value", ({ value }) => h(isAtFault ? "mark" : "span", value)],
    ["Expected", ({ expected }) => expected ?? quiet("The same")],
    reasons.some(({ rules }) => rules.length) && ["Breaks the rule", ({ rules }) => rules.join("; ")],
  ];
  // An ordinary row has a reason even if every cell is as expected.
  const isTelling = isAtFault || reasons.some(({ expected, rules }) => expected !== null || rules.length);
  return isTelling && table(columns.filter(Boolean), reasons);
}

function neighbourTable(ids, distances) {
  const furthest = distances.at(-1) || 1;
  const columns = [
    ["Id", (at) => cell(ids[at])],
    ["Distance", (at) => [meter(distances[at] / furthest), distances[at].toFixed(2)], "metered"],
  ];
  return table(columns, [...ids.keys()]);
}

/** `entries` are [name, share]. */
function shareTable(title, measure, entries) {
  const columns = [
    [title, ([name]) => name],
    [measure, ([, share]) => [meter(share), percent(share)], "metered"],
  ];
  return table(
    columns,
    entries.toSorted((one, other) => other[1] - one[1]),
  );
}

function cellTable(answer, { changed, confidence, column_errors: errors }) {
  const entry = (field, column) => answer.entry(field, 0, column);
  const worst = errors && Math.max(1, ...Object.values(errors));
  const returned = (column) =>
    isChanged(answer, 0, column)
      ? h("mark", { title: "Changed" }, column.text(entry("outputs", column)))
      : column.text(changed ? column.cells[0] : entry("outputs", column));
  const error = (value) => [meter(value / worst), value.toFixed(2)];
  const columns = [
    ["Column", ({ name }) => name],
    ["Sent", (column) => column.text(column.cells[0]), "quiet"],
    ["Returned", returned],
    confidence && ["Confidence", (column) => confidenceText(column, entry("confidence", column))],
    errors && ["Error", (column) => error(entry("column_errors", column) ?? 0), "metered"],
  ];
  const answered = answer.columns.filter((column) => entry("outputs", column) !== undefined);
  return table(columns.filter(Boolean), answered);
}

function ratingTable(ratings) {
  const columns = [
    ["Item", ([item]) => item],
    ["Rating", ([, rating]) => brief(rating), "number"],
  ];
  return table(columns, byRating(ratings));
}
