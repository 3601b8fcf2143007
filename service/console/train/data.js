// The step that shows what was read, and reads it again under other settings.

import { link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { bodyProperties, faultsOf, schemaFields, typed, without } from "../fields.js";
import { bytes, counted } from "../format.js";
import { get, post } from "../service.js";
import { action, card, folded, notes, notice } from "../widgets.js";

/** `onRead` is given the data set's description, now and after each new reading. */
export async function dataStep({ query, signal }, api, draft, onRead) {
  const uploaded = await get(path("datasets", query.dataset), signal);
  const properties = bodyProperties(api.paths["/datasets/{id}/preview"].post);
  const preview = () =>
    post(path("datasets", uploaded.id, "preview"), typed(properties, draft.reading), signal);
  const [summary, form, faults] = [h("div.stack", { role: "status" }), h("form.stack"), h("div")];

  function show(dataset) {
    const { rows, columns, schema, problem } = dataset;
    const sizes = [
      rows && counted(rows, schema.kind === "image" ? "image" : "row"),
      columns && counted(columns.length, "column"),
      bytes(dataset.bytes),
    ];
    const file = h(
      "p",
      h("strong", query.file ?? "The uploaded file"),
      h("br"),
      h("span.quiet", sizes.filter(Boolean).join(" · ")),
    );
    const other = h("a.button", { href: link("train", { model: query.model }) }, "Choose another file");
    fill(
      summary,
      h("div.toolbar", file, other),
      problem && notice("warning", problem, " Each of those flags is a field below."),
      notes(dataset.notes),
    );
    settings.open ||= Boolean(problem);
    onRead(dataset);
  }

  // The next step has these for each column, but only once the file can be read.
  const fields = without(properties, uploaded.problem ? ["label"] : ["label", "ignore", "kind"]);
  form.onsubmit = action(faultsOf(form, faults), async () => show(await preview()));
  fill(form, schemaFields(fields, draft.reading), faults, h("div.actions", h("button", "Read it again")));
  const settings = folded("How the file is read", form);
  const isPlain = !Object.keys(draft.reading).length;
  show(isPlain ? uploaded : await preview().catch((error) => ({ ...uploaded, problem: error.message })));
  return card("Data", summary, settings);
}
