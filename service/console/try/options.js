// A task's options as fields. Their types and meanings come from the OpenAPI document.

import { fill, h } from "../dom.js";
import { bodyProperties, field, schemaFields, typed, without } from "../fields.js";
import { NOUNS, titled } from "../format.js";
import { select } from "../widgets.js";
import { MOST_FIELDS, rowForm } from "./row.js";

const NOT_FIELDS = ["model", "inputs", "codes", "keep", "skip", "given"];

/** `read` gives the options of a call, and `needsInputs` whether it sends rows. They are kept in `entered`. */
export function taskOptions(task, subject, entered) {
  const { api, model } = subject;
  const hidden = [...NOT_FIELDS, ...Object.keys(task.fixed), ...unsuited(task, subject)];
  const properties = without(bodyProperties(api.paths[`/${task.operation}`].post), hidden);
  if (properties.condition && model) {
    const { column, values } = model.condition;
    properties.condition = { enum: values.map(String), description: `The ${column} to draw from.` };
  }
  const values = (entered.options[task.name] ??= { ...task.start });
  const start = task.operation === "generate" && startingPoint(subject, entered);
  return {
    element: [schemaFields(properties, values), start?.element],
    needsInputs: () => !start || start.isLike(),
    read: () => ({ ...task.fixed, ...typed(properties, values), ...(start && start.read()) }),
  };
}

/** The options that mean nothing for this model. */
function unsuited({ operation }, { kind, model }) {
  const hasConfidence = model ? "confidence" in model.graphs : kind === "table";
  return [
    kind !== "table" && ["smooth", "gaps"],
    operation === "denoise" && !hasConfidence && "explain",
    model?.condition === null && "condition",
  ].flat();
}

/** What new rows are drawn around: nothing, some given cells, or whole inputs. */
function startingPoint({ kind, model }, entered) {
  const takesCells = model && "given" in model.graphs && model.columns.length <= MOST_FIELDS;
  const columns = takesCells
    ? model.schema.columns.filter(({ name }) => !Object.hasOwn(model.schema.withheld, name))
    : [];
  const ways = [
    ["", "Nothing"],
    takesCells && ["given", "Some given cells"],
    (!model || "vary" in model.graphs) && ["like", titled(`${NOUNS[kind]}s to vary`)],
  ].filter(Boolean);
  const cells = rowForm(columns, (texts) => (entered.given = texts));
  cells.write(entered.given ?? {});
  const place = h("div.stack");
  const hint = h(
    "p.hint",
    "Every new row holds the cells that you fill in. The others are drawn to fit them.",
  );
  const choose = (way) => fill(place, (entered.start = way) === "given" && [cells.element, hint]);
  choose(ways.some(([way]) => way === entered.start) ? entered.start : "");

  function read() {
    const given = Object.entries(cells.read()).filter(([, cell]) => cell !== null);
    return entered.start === "given" && given.length ? { given: Object.fromEntries(given) } : {};
  }

  const picker = ways.length > 1 && h("div.fields", field("Start from", select(ways, entered.start, choose)));
  return { element: [picker, place], isLike: () => entered.start === "like", read };
}
