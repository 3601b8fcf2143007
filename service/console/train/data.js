// The step that shows what was read, and reads it again under other settings.

import { link } from "../address.js";
import { fill, h } from "../dom.js";
import { bodyProperties, formErrors, schemaFields, without } from "../fields.js";
import { bytes, counted } from "../format.js";
import { action, card, folded, notes, notice } from "../widgets.js";

const ROWS = { table: "row", image: "image", ratings: "user" };

/** `update` plans the job again. The step shows the `preview` when its `show` is called. */
export function dataStep({ query }, { api, draft, uploaded, preview, update }) {
  const properties = bodyProperties(api.paths["/datasets/{id}/preview"].post);
  const [summary, form, faults] = [h("div.stack", { role: "status" }), h("form.stack"), h("div")];
  const showError = formErrors(form, faults);
  const name = fileName(uploaded.id, query.file);
  let reads = 0;

  function show() {
    const { dataset, plan, fileProblem: problem } = preview;
    const { rows, schema, notes: remarks } = plan?.rows || plan?.base ? plan : dataset;
    const columns = plan?.columns_of ? plan.columns.filter(({ in_file }) => in_file) : dataset.columns;
    const sizes = [
      rows && counted(rows, ROWS[schema.kind]),
      columns?.length && counted(columns.length, "column"),
      bytes(dataset.bytes),
    ];
    const file = h("p", h("strong", name), h("br"), h("span.quiet", sizes.filter(Boolean).join(" · ")));
    const other = h(
      "a.button",
      { href: link("train", { model: query.model, new: query.new }) },
      "Choose another file",
    );
    const hasFlags = / --(?!fresh)/.test(problem ?? "");
    fill(
      summary,
      h("div.toolbar", file, other),
      problem && notice("warning", problem, hasFlags && " Each of those flags is a field below."),
      notes(remarks),
    );
    settings.open ||= hasFlags;
    showError(null);
  }

  /** Marks what is shown as out of date until `reading` ends. */
  async function whileReading(reading) {
    summary.ariaBusy = String(++reads > 0);
    await reading.finally(() => (summary.ariaBusy = String(--reads > 0)));
  }

  function fail(error) {
    if (error.name === "AbortError") return;
    settings.open = true;
    showError(error);
  }

  // The next step has these for each column, but only once the file can be read.
  const fields = without(properties, uploaded.problem ? ["label"] : ["label", "ignore", "kind"]);
  form.onsubmit = action(showError, update);
  fill(form, schemaFields(fields, draft.reading), faults, h("div.actions", h("button", "Read it again")));
  const settings = folded("How the file is read", form);
  settings.open = Object.keys(draft.reading).length > 0;
  return { element: card("Data", summary, settings), show, whileReading, fail };
}

/** The name that the data set was uploaded under. The service does not keep it, so this tab does. */
function fileName(id, given) {
  const key = `latentry-file ${id}`;
  if (given) sessionStorage.setItem(key, given);
  return sessionStorage.getItem(key) ?? "The uploaded file";
}
