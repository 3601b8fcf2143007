// A file picker that works by drag and drop, by a click or by keyboard.

import { go, link } from "./address.js";
import { fill, h, svg } from "./dom.js";
import { bytes, percent } from "./format.js";
import { upload } from "./service.js";
import { action } from "./widgets.js";

/** `take(file)` may be slow and may throw. */
export function dropzone(title, hint, take) {
  const faults = h("div");
  const chosen = action(faults, async ({ dataTransfer }) => {
    const files = [...(dataTransfer ?? input).files];
    const isFolder = dataTransfer?.items[0]?.webkitGetAsEntry()?.isDirectory;
    input.value = ""; // so that the same file can be chosen again
    if (isFolder || files.length > 1)
      throw new Error("Give one file; put a folder or several images in a zip.");
    if (files.length) await take(files[0]);
  });
  const input = h("input", { type: "file", onchange: chosen });
  const hover = (over) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", over);
  };
  const arrow = svg(
    "svg",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 15v5h16v-5" }),
  );
  const zone = h(
    "label.dropzone",
    { ondragover: hover(true), ondragleave: hover(false), ondrop: chosen },
    input,
    arrow,
    h("strong", title),
    h("span.quiet", hint),
  );
  zone.addEventListener("drop", hover(false));
  return h("div.stack", zone, faults);
}

/** Uploads a file to train on, and opens the form for it. `model` is the name to retrain, if any. */
export function datasetDropzone({ access, query, signal }, model) {
  const status = h("div.upload", { role: "status" });
  const hint = "A table (CSV, Excel, Parquet, JSON lines), an .npz, or a zip of images";
  const zone = dropzone(
    model ? "Drop new data here, or choose a file" : "Drop a file here, or choose one",
    hint,
    async (file) => {
      // The service would refuse before the body's end, and a browser takes that for a broken connection.
      if (file.size > access.max_dataset_bytes) {
        throw new Error(
          `${file.name} is past the limit of ${bytes(access.max_dataset_bytes)}; compress it, or send less.`,
        );
      }
      const show = (share) =>
        share < 1
          ? fill(status, h("progress", { value: share }), `Uploading ${file.name}: ${percent(share)}`)
          : fill(status, h("progress"), `Reading ${file.name}…`);
      show(0);
      try {
        const { id, file_name } = await upload("datasets", file, show, signal);
        go(link("train", { model, new: query.new, index: query.index, dataset: id, file: file_name }));
      } finally {
        fill(status);
      }
    },
  );
  zone.append(status);
  return zone;
}
