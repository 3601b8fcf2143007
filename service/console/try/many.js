// The result for many rows or images: a summary, and the user's own rows with the model's answers beside them.

import { h } from "../dom.js";
import { brief, cell, counted, NOUNS, number, percent, segmentName } from "../format.js";
import { grid, pager } from "../grid.js";
import { isOdd, markedScore } from "../scores.js";
import { meter, table } from "../widgets.js";
import { byRating, confidenceText, isChanged, pictureKinds, quiet, reasonsOf, spoken } from "./parts.js";
import { image } from "./pictures.js";

const PAGE_IMAGES = 100;
const TOP_ITEMS = 5;
const MOST_NEIGHBOURS = 3;

/** What the result comes to, in a sentence. */
export function headline({ fields, positions, kind, call }) {
  const all = counted(positions.length, NOUNS[kind]);
  if (fields.anomaly_scores) {
    const odd = fields.anomaly_scores.filter(isOdd).length;
    const verdict = `Of ${all}, ${odd ? odd.toLocaleString("en") : "none"} ${odd > 1 ? "are" : "is"} odd.`;
    return [
      h("strong", verdict),
      quiet(` Odd is a score over 1, which about 1% of ordinary ${NOUNS[kind]}s get.`),
    ];
  }
  if (fields.changed) {
    const changed = fields.changed.filter((names) => names.length);
    const verb = call.options.only_missing ? "Filled" : "Filled or repaired";
    if (!changed.length) return h("strong", `Nothing in the ${all} needed a change.`);
    return h(
      "strong",
      `${verb} ${counted(changed.flat().length, "cell")}, in ${changed.length.toLocaleString("en")} of ${all}.`,
    );
  }
  return call.operation === "generate"
    ? [h("strong", `${all}.`), quiet(` The seed was ${call.options.seed}.`)]
    : h("strong", `${all}.`);
}

export function manyRows(answer) {
  const { fields, positions, kind, call, lines, schema } = answer;
  const isDraw = call.operation === "generate";
  if (isDraw && kind === "image") {
    const draw = (some) =>
      h(
        "div.gallery",
        some.map((at) => image(fields.outputs[at], `Image ${at}`, schema)),
      );
    return pager(positions, draw, { size: PAGE_IMAGES, noun: "image" }).element;
  }
  const place = (at) => (lines ? lines[at] : at);
  const answers = Object.entries(ANSWER_COLUMNS).flatMap(([name, columns]) =>
    name in fields ? columns(fields[name], answer) : [],
  );
  const position = { title: lines ? "Line" : "Row", cell: place, value: place, classes: "quiet" };
  const pictures = pictureKinds(answer).map(([title, draw]) => ({ title, cell: draw }));
  const own = answer.columns.map((column) => ownColumn(answer, column));
  // A user has many lines in a file of ratings, and goes by an id.
  const columns =
    kind === "ratings" && own.length ? [...own, ...answers] : [position, ...pictures, ...answers, ...own];
  const sort = answers.find(({ sortsFirst }) => sortsFirst);
  return [fields.clusters && segmentTable(answer), grid(columns, positions, { sort, noun: NOUNS[kind] })];
}

const figure = (title, value, text = number) => ({ title, value, cell: (at) => text(value(at)) });

/** For each field of a reply, the columns that show it. */
const ANSWER_COLUMNS = {
  anomaly_scores: (scores) => ({ ...figure("Score", (at) => scores[at], markedScore), sortsFirst: true }),
  reasons: (reasons, answer) => ({
    title: "At fault",
    value: (at) => (isOdd(answer.fields.anomaly_scores[at]) ? reasons[at][0]?.column : null),
    // An ordinary row has reasons too, but no fault.
    cell: (at) =>
      isOdd(answer.fields.anomaly_scores[at]) ? reasonsOf(answer, at).map(reasonText) : quiet("Nothing"),
  }),
  errors: (errors) => figure("Mean error", (at) => errors[at]),
  changed: (changed) => ({
    title: "Changed",
    value: (at) => changed[at].length,
    cell: (at) => changed[at].join(", "),
    sortsFirst: true,
  }),
  clusters: (clusters, answer) => [
    figure(
      "Segment",
      (at) => clusters[at],
      (cluster) => segmentName(answer.segment(cluster)),
    ),
    figure("Distance", (at) => answer.fields.distances[at]),
  ],
  memberships: (shares, { fields }) => figure("Membership", (at) => shares[at][fields.clusters[at]], percent),
  nodes: (nodes) => ({ title: "Node", cell: (at) => brief(nodes[at]) }),
  ids: (ids, { fields: { distances } }) => [
    figure("Nearest", (at) => ids[at][0], cell),
    figure("Distance", (at) => distances[at][0]),
    ...(ids[0].length > 1 ? [nextNearest(ids, distances)] : []),
  ],
  predictions: (predictions, { fields: { probabilities } }) =>
    Object.keys(predictions[0]).flatMap((label) => [
      figure(`Predicted ${label}`, (at) => predictions[at][label], brief),
      ...(Object.hasOwn(probabilities?.[0] ?? {}, label)
        ? [figure("Probability", (at) => Math.max(...Object.values(probabilities[at][label])), percent)]
        : []),
    ]),
  codes: (codes) => ({
    title: `Code of ${counted(codes[0].length, "number")}`,
    cell: (at) => brief(codes[at]),
  }),
  outputs: (outputs, { kind }) => {
    const best = (at) => byRating(outputs[at]).slice(0, TOP_ITEMS);
    const text = (at) => best(at).map(([item, rating]) => [item, quiet(` (${number(rating)}) `)]);
    return kind === "ratings" ? { title: "Highest rated items", cell: text } : [];
  },
};

function nextNearest(ids, distances) {
  const last = Math.min(ids[0].length, MOST_NEIGHBOURS);
  const neighbour = (at, rank) => [cell(ids[at][rank]), quiet(` (${number(distances[at][rank])}) `)];
  return {
    title: last < ids[0].length ? `Next ${last - 1} (the download has all)` : "Next nearest",
    cell: (at) => [...ids[at].keys()].slice(1, last).map((rank) => neighbour(at, rank)),
  };
}

function reasonText({ name, value, expected, rules }) {
  const broken = rules.map((rule) => remark(`Breaks the rule: ${rule}`));
  return h("div", h("strong", name), ` is ${value}`, expected !== null && `; expected ${expected}`, broken);
}

/** One of the user's columns. It holds their own cell, unless the task is to make or to replace that. */
function ownColumn(answer, column) {
  const { call } = answer;
  const output = (at) => answer.entry("outputs", at, column);
  const isReplaced = (at) =>
    call.operation === "generate" ||
    (call.operation === "denoise" && answer.kind === "table" && (isChanged(answer, at, column) ?? true));
  const shown = (at) => (isReplaced(at) ? output(at) : column.cells[at]);

  function content(at) {
    const text = column.text(shown(at));
    if (isChanged(answer, at, column)) {
      const was = call.options.only_missing ? null : `was ${spoken(column, column.cells[at])}`;
      return [
        h("mark", text),
        remark(was),
        remark(confidenceText(column, answer.entry("confidence", at, column))),
      ];
    }
    const isRebuilt =
      call.operation === "reconstruct" && answer.kind === "table" && column.input !== undefined;
    return [
      isAtFault(answer, at, column) ? h("mark", text) : text,
      isRebuilt && remark(`rebuilt as ${spoken(column, output(at))}`),
    ];
  }

  return { title: column.name, cell: content, value: (at) => column.sortKey(shown(at)) };
}

const remark = (text) => text && h("div.hint", text);

/** In an odd row, whether a reason names the cell, or else whether its error is the largest. */
function isAtFault(answer, at, column) {
  const { anomaly_scores: scores, reasons, column_errors: errors } = answer.fields;
  if (!isOdd(scores?.[at]) || column.input === undefined) return false;
  if (reasons) return reasons[at].some((reason) => reason.column === column.input);
  return errors && answer.entry("column_errors", at, column) === Math.max(...Object.values(errors[at]));
}

function segmentTable(answer) {
  const { clusters } = answer.fields;
  const groups = [...Map.groupBy(clusters, (cluster) => cluster)].sort(
    (one, other) => other[1].length - one[1].length,
  );
  const share = ([, members]) => members.length / clusters.length;
  const trained = ([cluster]) => answer.segment(cluster).share ?? 0;
  const columns = [
    ["Segment", ([cluster]) => segmentName(answer.segment(cluster))],
    ["Count", ([, members]) => members.length.toLocaleString("en"), "number"],
    ["Share", (group) => [meter(share(group)), percent(share(group))], "metered"],
    answer.segments && ["In training", (group) => percent(trained(group)), "number wide"],
  ];
  return table(columns.filter(Boolean), groups);
}
