// An operation's reply, laid out for one row or for many.

import { codeBlock } from "../code.js";
import { h } from "../dom.js";
import { brief, counted, number, percent, titled } from "../format.js";
import { isRecord, leaves, prettyJson } from "../json.js";
import { badge, folded, meter, notice, table, tiles } from "../widgets.js";
import { image, looksLikeImage, picture } from "./pictures.js";

const MOST_ROWS = 200;
const MOST_IMAGES = 64;
const MOST_COLUMNS = 40;

/** `schema` is absent under the operations key. */
export function results(call, reply, schema) {
  const { model, version, warnings, ...fields } = reply;
  const count = Object.values(fields)[0].length;
  const row = (at) =>
    Object.fromEntries(Object.entries(fields).map(([name, entries]) => [name, entries[at]]));
  const rows = Array.from({ length: Math.min(count, MOST_ROWS) }, (_, at) => row(at));
  const ofImages = schema ? schema.kind === "image" : looksLikeImage(fields.outputs?.[0]);
  const layout =
    count === 1 && call.operation !== "generate"
      ? oneRow(rows[0], call, schema, ofImages)
      : manyRows(rows, schema, ofImages);
  const json = folded("The reply as JSON");
  json.addEventListener("toggle", () => json.append(codeBlock("The reply", prettyJson(reply))), {
    once: true,
  });
  const cut =
    count > MOST_ROWS &&
    h("p.hint", `These are the first of ${counted(count, "row")}; the call in code gives them all.`);
  return [warnings.map((text) => notice("warning", text)), layout, cut, json];
}

function oneRow(row, call, schema, ofImages) {
  const {
    codes,
    outputs,
    changed,
    confidence,
    reasons,
    anomaly_maps,
    column_errors,
    anomaly_scores,
    errors,
    clusters,
    distances,
    nodes,
    memberships,
    predictions,
    probabilities,
    ...others
  } = row;
  const shown = (value) => (value === undefined ? null : brief(value));
  const oddness = anomaly_scores > 1 ? badge("warning", "Odd: over 1") : badge("good", "Ordinary: under 1");
  const figures = tiles([
    ["Anomaly score", shown(anomaly_scores), oddness],
    ["Error", shown(errors), "the mean over its cells"],
    ["Cells changed", changed?.length],
    ["Cluster", shown(clusters)],
    ["Distance", shown(distances)],
    ["Node", shown(nodes)],
    ...Object.entries(predictions ?? {}).map(([column, value]) => [column, brief(value), "predicted"]),
    ...Object.entries(others).map(([name, value]) => [titled(name), brief(value)]),
  ]);
  return [
    figures,
    codes && codeBars(codes),
    reasons && reasonTable(reasons),
    anomaly_maps && imagePair(call, null, anomaly_maps, schema),
    memberships && shares("Cluster", "Membership", [...memberships.entries()]),
    Object.entries(probabilities ?? {}).map(([column, classes]) =>
      shares(column, "Probability", Object.entries(classes)),
    ),
    outputs &&
      (ofImages
        ? imagePair(call, outputs, column_errors, schema)
        : cellTable(call.rows?.[0], outputs, column_errors, changed, confidence, schema)),
  ];
}

function codeBars(code) {
  const largest = Math.max(...code.map(Math.abs)) || 1;
  const bar = (value) => h("span", { title: number(value), style: { "--value": value / largest } });
  const bars = h(
    "div.code-bars",
    { role: "img", "aria-label": "The code as bars" },
    code.slice(0, 256).map(bar),
  );
  return [
    h("h3", `A code of ${counted(code.length, "number")}`),
    bars,
    codeBlock("The code", code.map(number).join("  ")),
  ];
}

function shares(title, measure, entries) {
  const columns = [
    [title, ([name]) => name],
    [measure, ([, share]) => [meter(share), percent(share)], "metered"],
  ];
  return table(
    columns,
    entries.toSorted((one, other) => other[1] - one[1]),
  );
}

function reasonTable(reasons) {
  const columns = ["column", "value", "expected", "rule"].map((key) => [titled(key), (own) => brief(own[key])]);
  return table(columns, reasons);
}

function cellTable(sent, outputs, errors, changed, confidence, schema) {
  const worst = errors && Math.max(1, ...Object.values(errors));
  const differs = (key) => sent && brief(sent[key]) !== brief(outputs[key]);
  const returned = (key) =>
    changed ? outputCell({ outputs, changed }, key, schema) : h(differs(key) ? "strong" : "span", brief(outputs[key]));
  const columns = [
    [schema?.kind === "ratings" ? "Item" : "Column", (key) => nameOf(outputs, key, schema)],
    sent && ["Sent", (key) => brief(sent[key]), "quiet"],
    ["Returned", returned],
    confidence && ["Confidence", (key) => brief(confidence[nameOf(outputs, key, schema)])],
    errors && ["Error", (key) => [meter(errors[key] / worst), errors[key].toFixed(2)], "metered"],
  ];
  return table(columns.filter(Boolean), keysOf(outputs, schema));
}

const nameOf = (row, key, schema) => (isRecord(row) ? key : (schema?.columns?.[key].name ?? key));

/** A cell of `outputs`, marked if it was filled or repaired. */
function outputCell({ outputs, changed }, key, schema) {
  const text = brief(outputs[key]);
  return changed?.includes(nameOf(outputs, key, schema)) ? h("mark", { title: "Changed" }, text) : text;
}

/** A table's columns in the model's order, which an object with numeric keys loses, or items by rating. */
function keysOf(row, schema) {
  if (isRecord(row) && schema?.kind === "table") return schema.columns.map(({ name }) => name);
  const keys = Object.keys(row);
  return schema?.kind === "ratings" ? keys.sort((one, other) => row[other] - row[one]) : keys;
}

function imagePair({ preview, rows }, outputs, errors, schema) {
  const figure = (caption, drawn) => drawn && h("figure", drawn, h("figcaption.quiet", caption));
  return h(
    "div.gallery.large",
    figure(
      "Sent",
      preview
        ? picture(preview, "The image that was sent")
        : rows && image(rows[0], "The image that was sent", schema),
    ),
    figure("Returned", outputs && image(outputs, "The image that came back", schema)),
    figure("Error", errors && image(errors, "Each pixel's error", { shape: schema?.shape })),
  );
}

function manyRows(rows, schema, ofImages) {
  const pictures =
    ofImages &&
    rows[0].outputs &&
    rows.slice(0, MOST_IMAGES).map(({ outputs }, at) => image(outputs, `Image ${at}`, schema));
  const { outputs, column_errors, anomaly_maps, confidence, reasons, ...measures } = rows[0];
  const measure = ([keys]) => [
    keys.length > 1 ? keys.slice(1).join(": ") : titled(keys[0]),
    (row) => brief(keys.reduce((part, key) => part[key], row)),
  ];
  const cell = (key) => [key, (row) => outputCell(row, key, schema)];
  const columns = [
    ...leaves(measures).map(measure),
    ...(reasons ? [["Reasons", (row) => brief(row.reasons.map(({ column }) => column))]] : []),
    ...(outputs && !ofImages ? keysOf(outputs, schema).map(cell) : []),
  ];
  const numbered = [["Row", (row) => rows.indexOf(row), "quiet"], ...columns.slice(0, MOST_COLUMNS)];
  return [
    pictures && h("div.gallery", pictures),
    columns.length > 0 && h("div.unwrapped", table(numbered, rows)),
  ];
}
