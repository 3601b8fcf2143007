// The step that picks a method and its options, all from the service's catalogue.

import { fill, h, newId } from "../dom.js";
import { forOption, optionField, schemaFields } from "../fields.js";
import { brief } from "../format.js";
import { badge, card, choices, folded, select } from "../widgets.js";

const LABELS = { optional: "Can learn from a label", always: "Learns from a label" };
const SOURCES = {
  "as codes": "A stored model whose codes to train on, in place of the rows.",
  "as encoder": "A stored model whose encoder to build on.",
  "as teacher": "The stored model to imitate.",
};

export function methodStep({ catalogue, dataset, plan, draft, models }) {
  const { base, inherited_by_method: inheritance = {} } = plan ?? {};
  const kind = dataset.schema?.kind;
  // Ratings come as a table of users, items and ratings.
  const fits = ({ data }) => !kind || data.includes(kind) || (kind === "table" && data.includes("ratings"));
  const usual = base?.method ?? catalogue.default;
  const isOffered = ([name, entry]) => fits(entry) || name === usual || name === draft.method;
  const methods = new Map(Object.entries(catalogue.methods).filter(isOffered));
  const sources = models.filter(({ promoted, error, data }) => promoted && !error && fits({ data: [data] }));
  const details = h("div.stack");

  function choose(name) {
    Object.assign(draft, { method: name, options: {}, from: "" });
    describe(name);
  }

  function describe(name) {
    const entry = methods.get(name);
    const { options: kept = {}, from: source } = inheritance[name] ?? {};
    const { properties } = entry.options;
    const options = folded("Options", schemaFields(properties, draft.options, kept));
    const unusual = Object.entries(kept)
      .filter(([option, value]) => brief(value) !== brief(properties[option]?.default))
      .map(([option, value]) => `${option} ${Array.isArray(value) ? value.join(" × ") : brief(value)}`);
    options.open = details.querySelector("details")?.open || Object.keys(draft.options).length > 0;
    const marks = [
      name === usual && badge("good", base ? `As in version ${base.version}` : "Recommended"),
      entry.uses_labels in LABELS && badge("plain", LABELS[entry.uses_labels]),
    ];
    const about = h(
      "div.notice.plain",
      h("div.actions", h("strong", name), marks),
      h("p", entry.summary),
      h("p.quiet", `Serves ${entry.operations.join(", ")}.`),
      unusual.length > 0 && h("p.quiet", `Unless you set them below, it keeps ${unusual.join(", ")}.`),
    );
    fill(
      details,
      about,
      entry.uses_source !== "never" && sourceField(entry, draft, sources, source),
      options,
    );
    details.oninput = () => (draft.method = name); // its options are of no use to another
  }

  const chosen = methods.has(draft.method) ? draft.method : usual;
  describe(chosen);
  const group = newId();
  const families = [...Map.groupBy(methods.keys(), (name) => methods.get(name).family ?? "Methods")];
  const row = ([family, names]) =>
    h(
      "div",
      h("h3", family),
      choices(
        family,
        names.map((name) => [name, name]),
        chosen,
        choose,
        group,
      ),
    );
  return card("Method", forOption("method", h("div.families", families.map(row))), details);
}

/** `earlier` is the source that a retrain inherits, if any. */
function sourceField({ needs_source, uses_source }, draft, sources, earlier) {
  if (!sources.length && !needs_source) return null;
  const none = earlier ? `${earlier}, as before` : needs_source ? "Choose a model" : "No other model";
  const options = [["", none], ...sources.map(({ name }) => [name, name])];
  const control = select(options, draft.from, (name) => (draft.from = name));
  const hint = sources.length
    ? SOURCES[uses_source]
    : "This method builds on a stored model; train one first.";
  return h("div.short", optionField("from", control, hint));
}
