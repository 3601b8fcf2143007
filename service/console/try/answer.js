// Runs a call, and holds its reply beside the user's own rows. A row goes by its position, `at`.

import { path } from "../address.js";
import { bytes } from "../format.js";
import { isRecord, parseJson } from "../json.js";
import { ask, get, send } from "../service.js";
import { requestOf, suffixesFor } from "./call.js";
import { columnsOf } from "./columns.js";

const IN_PARTS = "The Python call below sends a long input in parts, if its Output is a .csv file.";
const ABOUT = ["model", "version", "warnings", "kept_order"];

/** The `Answer` to `call`. Its own `call` gives the same result again, whatever is promoted meanwhile. */
export async function answerTo(call, subject, signal) {
  const isDraw = call.operation === "generate";
  if (isDraw) call = withOptions(call, { seed: call.options.seed ?? Math.floor(Math.random() * 1e6) });
  const hasLines = Boolean(call.file) && !isDraw && subject.kind === "table";
  const reply = await replyTo(hasLines ? withOptions(call, { lines: true }) : call, subject, signal);
  const answer = new Answer(call, reply, subject, hasLines);
  if (reply.clusters && subject.model)
    answer.segments = (await get(path("models", answer.pinned.model, "clusters"), signal)).clusters;
  if (subject.kind === "image" && !isDraw) answer.images = await imagesOf(answer.pinned, subject, signal);
  return answer;
}

/** The reply to a call. If the call is too large, the error says how else to make it. */
async function replyTo(call, { kind, maxBytes }, signal) {
  const advice = suffixesFor(call, kind).includes("csv") ? ` ${IN_PARTS}` : "";
  // The service would refuse before the body's end, and a browser takes that for a broken connection.
  if (call.file?.size > maxBytes)
    throw new Error(
      `${call.file.name} is past the limit of ${bytes(maxBytes)}; compress or split it.${advice}`,
    );
  const response = await send({ ...requestOf(call), signal }).catch((error) => {
    if (error.code === "too_large") error.message += advice;
    if (call.rows?.length === 1) error.message = error.message.replace(/^Row 0, /, "In "); // there is no other
    throw error;
  });
  return parseJson(await response.text());
}

const withOptions = (call, options) => ({ ...call, options: { ...call.options, ...options } });

/** The images that were sent. A browser cannot open every file, so the service hands them back. */
async function imagesOf(call, { operations }, signal) {
  if (call.rows) return call.rows;
  if (!operations.includes("denoise")) return call.preview ? [call.preview.split(",")[1]] : null;
  const request = requestOf({ ...call, operation: "denoise", options: { only_missing: true } });
  return (await ask({ ...request, signal })).outputs;
}

class Answer {
  segments = null; // each cluster's description, which needs the admin key
  images = null;

  constructor(call, reply, { kind, columns: names, model }, hasLines) {
    Object.assign(this, { call, reply, kind, schema: model?.schema });
    this.pinned = { ...call, model: `${reply.model}@${reply.version}` };
    const kept = [...(reply.kept_order ?? [])];
    this.fields = Object.fromEntries(
      Object.entries(reply).filter(([key]) => ![...ABOUT, ...kept].includes(key)),
    );
    this.positions = [...Object.values(this.fields)[0].keys()];
    this.lines = hasLines && areLines(kept[0], reply[kept[0]], names) ? reply[kept.shift()] : null;

    const columns = (name, cells) => columnsOf(name, cells, { inputs: names, schema: this.schema });
    const isTaken = (name) => ABOUT.includes(name) || Object.hasOwn(this.fields, name);
    const ownName = (key) => (isTaken(key.replace(/^kept_/, "")) ? key.replace(/^kept_/, "") : key);
    const drawn = kind === "table" && call.operation === "generate";
    this.columns = drawn
      ? drawnNames(reply.outputs[0], names, this.schema).flatMap((name) => columns(name, []))
      : kept.flatMap((key) => columns(ownName(key), reply[key]));
  }

  /** A column's entry in a field that has one for each cell, such as `outputs`, if it has any. */
  entry(field, at, column) {
    return column.entryIn(this.fields[field]?.[at]);
  }

  /** What is known of a cluster: under the operations key, only its number. */
  segment(cluster) {
    return this.segments?.find((segment) => segment.cluster === cluster) ?? { cluster, traits: [] };
  }
}

/** Whether the first kept column is the lines. A Parquet or JSON file has none, and may have a column so named. */
const areLines = (key, cells, inputs) =>
  /^(kept_)*line$/.test(key) && !inputs.includes(key) && cells.every(Number.isInteger);

/** In the training file's order, which an object loses if it has keys such as "2021". */
function drawnNames(row, names, schema) {
  if (!isRecord(row)) return names;
  const order = [...(schema?.file_order ?? []), ...names, ...Object.keys(row)];
  return [...new Set(order)].filter((name) => Object.hasOwn(row, name));
}
