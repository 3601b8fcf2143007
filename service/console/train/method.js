// The step that picks a method and its options, all from the service's catalogue.

import { fill, h, newId } from "../dom.js";
import { field, schemaFields } from "../fields.js";
import { badge, card, choices, folded, select } from "../widgets.js";

const LABELS = { optional: "Can learn from a label", always: "Learns from a label" };
const SOURCES = {
  "as codes": "A stored model whose codes to train on, in place of the rows.",
  "as encoder": "A stored model whose encoder to build on.",
  "as teacher": "The stored model to imitate.",
};

export function methodStep({ catalogue, dataset, draft, inherited, models }) {
  const kind = dataset.schema?.kind;
  // Ratings come as a table of users, items and ratings.
  const fits = ({ data }) => !kind || data.includes(kind) || (kind === "table" && data.includes("ratings"));
  const methods = new Map(Object.entries(catalogue.methods).filter(([, entry]) => fits(entry)));
  const usual = methods.has(inherited?.method) ? inherited.method : catalogue.default;
  const sources = models.filter(({ promoted, error, data }) => promoted && !error && fits({ data: [data] }));
  const details = h("div.stack");

  function choose(name) {
    const entry = methods.get(name);
    const same = name === inherited?.method;
    if (name !== draft.method) Object.assign(draft, { method: name, options: {}, from: "" });
    const options = folded(
      "Options",
      schemaFields(entry.options.properties, draft.options, same ? inherited.options : {}),
    );
    options.open = details.querySelector("details")?.open || Object.keys(draft.options).length > 0;
    const marks = [
      name === usual && badge("good", inherited ? `As in version ${inherited.version}` : "Recommended"),
      entry.uses_labels in LABELS && badge("plain", LABELS[entry.uses_labels]),
    ];
    const about = h(
      "div.notice.plain",
      h("div.actions", h("strong", name), marks),
      h("p", entry.summary),
      h("p.quiet", `Serves ${entry.operations.join(", ")}.`),
    );
    fill(
      details,
      about,
      entry.uses_source !== "never" && sourceField(entry, draft, sources, same && inherited.source),
      options,
    );
  }

  choose(methods.has(draft.method) ? draft.method : usual);
  const group = newId();
  const families = [...Map.groupBy(methods.keys(), (name) => methods.get(name).family ?? "Methods")];
  const row = ([family, names]) =>
    h(
      "div",
      h("h3", family),
      choices(
        family,
        names.map((name) => [name, name]),
        draft.method,
        choose,
        group,
      ),
    );
  return card("Method", h("div.families", families.map(row)), details);
}

/** `earlier` is the source that a retrain inherits, if any. */
function sourceField({ needs_source, uses_source }, draft, sources, earlier) {
  if (!sources.length && !needs_source) return null;
  const none = earlier ? `${earlier}, as before` : needs_source ? "Choose a model" : "No other model";
  const options = [["", none], ...sources.map(({ name }) => [name, name])];
  const control = select(options, draft.from, (name) => (draft.from = name), { "data-subject": "'from'" });
  const hint = sources.length
    ? SOURCES[uses_source]
    : "This method builds on a stored model; train one first.";
  return h("div.short", field("Learn from", control, hint));
}
