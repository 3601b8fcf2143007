// A call to a model, as the request that shows its result and as those that save it.
// A call has a `model`, an `operation` and `options`, and may have `rows` or a `file`.

import { path } from "../address.js";
import { oneLine } from "../json.js";

const PIXEL_OPERATIONS = ["denoise", "generate", "reconstruct"];

/** What `send` takes. */
export function requestOf({ model, operation, options: { given, ...options }, rows, file }) {
  const body = rows ? { inputs: rows } : given && { given };
  return { method: "POST", path: path(operation, { model, ...options }), file, json: body && oneLine(body) };
}

/** The suffixes that a task's result can be saved with, the most useful first. */
export function suffixesFor({ operation }, kind) {
  if (kind === "image" && PIXEL_OPERATIONS.includes(operation)) return ["zip", "npy"];
  if (kind === "image" && operation === "score") return ["xlsx", "csv", "zip"];
  return ["xlsx", "csv", "parquet", "json"];
}

/** The call whose reply is saved with `suffix`. A sheet of images' scores has no column for each pixel. */
export function savedCall(call, suffix, kind) {
  const { explain, ...options } = call.options;
  return kind === "image" && suffix !== "zip" ? { ...call, options } : call;
}

/** The name of a saved result, less its suffix: orders.csv gives orders-scores. */
export function stemOf({ model, file }, task) {
  const source = file ? file.name.replace(/(\.[^.]+)?(\.(gz|bz2|xz|zst))?$/i, "") : model.split("@")[0];
  return `${source}-${task.saved}`;
}
