// The step that shows what was read, and reads it again under other settings.

import { link } from "../address.js";
import { fill, h } from "../dom.js";
import { bodyProperties, formErrors, only, schemaFields, without } from "../fields.js";
import { bytes, counted, NOUNS } from "../format.js";
import { action, card, folded, message, notes, notice } from "../widgets.js";
import { hasAllControls } from "./columns.js";

const BY_COLUMN = ["ignore", "kind"];

/** `update` plans the job again. `show` shows the `preview`, and `fail` its error, at any field of `page`. */
export function dataStep({ query }, { api, draft, uploaded, preview, update, page }) {
  const properties = bodyProperties(api.paths["/datasets/{id}/preview"].post);
  const [summary, form, faults] = [h("div.stack", { role: "status" }), h("form.stack"), h("div")];
  const showError = formErrors(page, faults);
  const name = uploaded.file_name ?? "The uploaded file";
  let [reads, hasFailed] = [0, false];

  function show() {
    const { dataset, plan, fileProblem: problem } = preview;
    const { rows, schema, notes: remarks } = plan?.rows || plan?.base ? plan : dataset;
    const columns = plan?.columns_of ? plan.columns.filter(({ in_file }) => in_file) : dataset.columns;
    const sizes = [
      rows && counted(rows, NOUNS[schema.kind]),
      columns?.length && counted(columns.length, "column"),
      bytes(dataset.bytes),
    ];
    const file = h("p", h("strong", name), h("br"), h("span.quiet", sizes.filter(Boolean).join(" · ")));
    const other = h(
      "a.button",
      { href: link("train", { model: query.model, new: query.new, index: query.index }) },
      "Choose another file",
    );
    const warning = problem && notice("warning", message(problem));
    fill(summary, h("div.toolbar", file, other), warning, notes(remarks));
    // The next step has these for each column, but only of a first training whose file can be read.
    const isUsed = BY_COLUMN.some((option) => option in draft.reading);
    byColumn.hidden = hasAllControls(dataset, plan) && !isUsed && !byColumn.matches(":focus-within");
    if (hasFailed) showError(null);
    hasFailed = false;
  }

  /** Marks what is shown as out of date until `reading` ends. */
  async function whileReading(reading) {
    summary.ariaBusy = String(++reads > 0);
    await reading.finally(() => (summary.ariaBusy = String(--reads > 0)));
  }

  function fail(error) {
    if (error.name === "AbortError") return;
    summary.querySelector(".notice")?.remove(); // it was about the settings before
    hasFailed = true;
    showError(error);
  }

  const fields = schemaFields(without(properties, ["label", ...BY_COLUMN]), draft.reading);
  const byColumn = schemaFields(only(properties, BY_COLUMN), draft.reading);
  form.onsubmit = action((error) => error && fail(error), update);
  fill(form, fields, byColumn, h("div.actions", h("button", "Read it again")));
  const settings = folded("How the file is read", form);
  settings.open = Object.keys(draft.reading).length > 0;
  return { element: card("Data", summary, faults, settings), show, whileReading, fail };
}
