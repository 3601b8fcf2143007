// Saves a reply as a file. The service writes it, so it is the file that curl or Python would get.

import { h } from "./dom.js";
import { send } from "./service.js";
import { action } from "./widgets.js";

/** By suffix. Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark. */
export const FORMATS = {
  xlsx: { title: "Excel", accept: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" },
  csv: { title: "CSV", accept: "text/csv; charset=utf-8-sig" },
  parquet: { title: "Parquet", accept: "application/vnd.apache.parquet" },
  json: { title: "JSON", accept: "application/json" },
  npy: { title: "NumPy", accept: "application/x-npy" },
  zip: { title: "Images", accept: "application/zip" },
};

const KEPT_MILLISECONDS = 60_000; // for which the browser may still be reading a saved file's URL

/** A button for each of `suffixes`. It sends `request(suffix)`, which is what `send` takes, and saves the reply. */
export function downloads(request, stem, suffixes) {
  const faults = h("div");
  const button = (suffix, at) => {
    const { title, accept } = FORMATS[suffix];
    const onclick = action(faults, async () => {
      const response = await send({ ...request(suffix), headers: { Accept: accept } });
      save(await response.blob(), `${stem}.${suffix}`);
    });
    const attributes = { type: "button", "aria-label": `Download ${title}`, onclick };
    return at ? h("button", attributes, title) : h("button.primary", attributes, `Download ${title}`);
  };
  return h("div.stack", h("div.actions", suffixes.map(button)), faults);
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MILLISECONDS);
}
