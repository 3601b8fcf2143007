// The step in which the user checks what was inferred, and marks labels, columns to ignore and kinds.

import { h } from "../dom.js";
import { checkbox, field, forOption } from "../fields.js";
import { percent, titled } from "../format.js";
import { allColumns, COLUMN_FACTS, contents, imageFacts, ratingFacts, USES } from "../schema.js";
import { suggestion } from "../suggestions.js";
import { badge, card, facts, FIRST_ROWS, folded, select, table } from "../widgets.js";

const ABOUT_KINDS = [
  ["number", "A measurement or an amount, such as 12.5 or $1,200"],
  ["integer", "A whole number, such as a count"],
  ["category", "One of a set of values. Postcodes and other codes are categories, even if they are digits"],
  ["boolean", "One of two values, such as yes and no"],
  ["datetime", "A date, a time of day, or both"],
  ["duration", "A length of time, such as 1:05:30 or 2h 15m"],
  ["text", "Words, such as a title or a review. They are compared by their spelling, and never generated"],
];
const KINDS = ABOUT_KINDS.map(([kind]) => [kind, kind]);

const unread = () => card("Columns", h("p.quiet", "They appear once the file can be read."));

/** Whether the columns follow from another version or from a method for ratings, and are not the user's to choose. */
const isPlanned = (plan) =>
  plan?.base || (plan?.columns_of && plan.columns.length > 0) || plan?.schema?.kind === "ratings";

/** Whether `columnsStep` shows a control for the kind and the use of every column. */
export const hasAllControls = ({ schema }, plan) =>
  !isPlanned(plan) && Boolean(schema) && (schema.kind !== "table" || allColumns(schema).length <= FIRST_ROWS);

/** The state that `columnsStep` shows. */
export function columnsShown({ schema, labels }, plan, { id }) {
  return isPlanned(plan)
    ? [plan.base, plan.columns_of, plan.columns, plan.schema, plan.labels, plan.settings.id]
    : [schema, labels, id];
}

/** `dataset` has the file's own columns, and `plan` those that the job keeps of another version, if any. */
export function columnsStep({ schema, labels }, plan, draft) {
  if (isPlanned(plan)) return keptColumns(plan, draft);
  if (!schema) return unread();
  draft.keepColumns([
    ...(schema.kind === "table" ? allColumns(schema).map(({ name }) => name) : []),
    ...labels,
  ]);
  const beside = labelFields(labels, draft);
  if (schema.kind === "image") return card("Images", imageFacts(schema), beside);
  const about =
    "The model learns from the inputs. A label scores and colours the results, or is what a supervised " +
    "method predicts.";
  const rows = allColumns(schema).map((column) => ({
    ...column,
    ...(column.name === draft.id ? { useControl: "Id" } : controls(column, draft)),
  }));
  const parts = [...COLUMN_FACTS, ["Kind", (row) => row.kindControl], ["Use", (row) => row.useControl]];
  const kinds = folded("What the kinds mean", facts(ABOUT_KINDS));
  return card("Columns", h("p.quiet", about), table(parts, rows), textHint(schema), kinds, beside);
}

/** Columns of words are left out unless they are asked for. */
function textHint({ left_out }) {
  const names = left_out.filter(({ content }) => content === "words").map(({ name }) => name);
  const settings = (column) => [{ option: "kind", column, value: "text" }];
  const offers = names.map((name) => [
    " ",
    suggestion(settings(name), "Use ", h("strong", name), " as text"),
  ]);
  return names.length > 0 && h("p.quiet", "The model can also learn from words.", offers);
}

/** For labels that come beside the rows, such as the names of images' folders. */
function labelFields(labels, draft) {
  const use = "They score and colour the results, and are what a supervised method predicts.";
  if (labels.length < 2) return labels.length > 0 && h("p.quiet", `The file has labels. ${use}`);
  const mark = (name) => (on) => draft.changeColumn(name, { use: on ? "label" : undefined });
  const boxes = labels.map((name) => field(name, checkbox(draft.column(name).use === "label", mark(name))));
  return [
    h("p.quiet", `The file has several labels. ${use} Tick some to predict only those.`),
    h("div.fields", boxes),
  ];
}

function controls(column, draft) {
  const chosen = { use: column.use, kind: column.kind ?? "", ...draft.column(column.name) };

  function change(changes) {
    Object.assign(chosen, changes);
    // A column that was left out, such as an identifier, is kept only if it is given a kind.
    if (chosen.use === "input" && column.reason !== "ignored as asked")
      chosen.kind ||= column.content === "words" ? "text" : "category";
    [kindControl.value, useControl.value] = [chosen.kind, chosen.use];
    const differing = (part) => (chosen[part] && chosen[part] !== column[part] ? chosen[part] : undefined);
    draft.changeColumn(column.name, {
      use: differing("use"),
      kind: chosen.use === "ignore" ? undefined : differing("kind"),
    });
  }

  const kinds = column.kind ? KINDS : [["", "–"], ...KINDS];
  const changeKind = (kind) => change({ kind, use: kind && chosen.use === "ignore" ? "input" : chosen.use });
  const kindControl = columnSelect("kind", column.name, kinds, chosen.kind, changeKind);
  const useControl = columnSelect("use", column.name, Object.entries(USES), chosen.use, (use) =>
    change({ use }),
  );
  return { kindControl, useControl };
}

/** The control of a column's "kind" or "use". */
function columnSelect(option, name, options, value, onChange) {
  const control = select(options, value, onChange, { "aria-label": `${titled(option)} of ${name}` });
  return forOption(option, control, name);
}

/** The file as the job will read it, beside the version whose columns it keeps. */
function keptColumns({ base, columns_of: model, columns, schema, labels, settings }, draft) {
  const found = labels.length > 0 && h("p.quiet", `Labels in this file: ${labels.join(", ")}.`);
  if (schema?.kind === "image") return card("Images", imageFacts(schema), found);
  if (schema?.kind === "ratings") return card("Ratings", ratingFacts(schema), found);
  if (!columns.length) return unread();
  const isBase = model === `${draft.name}@${base?.version}`;
  const earlier = isBase ? `version ${base.version}` : model;
  const about = !model
    ? "These settings give other columns than before. To choose among them, start over."
    : isBase
      ? `A retrain keeps the columns of ${earlier}, for its callers' sake. To choose others, start over.`
      : `The inputs are those of ${earlier}, which this model is made from.`;
  const use = (column) => {
    if (settings.id && [column.name, column.in_file].includes(settings.id)) return "Id";
    return base || column.use === "input" ? USES[column.use] : labelChoice(column, draft);
  };
  const parts = [
    ["Column", named],
    ["In this file", inFile],
    model && [`In ${earlier}`, (column) => h("span.quiet", holds(column.earlier)), "wide"],
    ["Kind", (column) => (column.earlier ?? column.file)?.kind],
    ["Use", use],
  ];
  return card("Columns", h("p.quiet", about), table(parts.filter(Boolean), columns));
}

const named = ({ name, in_file }) => [
  h("strong", name),
  in_file && in_file !== name && h("span.quiet", ` as ${in_file}`),
];

function holds(column) {
  if (!column) return "";
  const gaps = column.missing ? `; ${percent(column.missing)} gaps` : "";
  return column.missing === 1 ? "Only gaps" : contents({ ...column, use: "input" }).trim() + gaps;
}

function inFile({ use, in_file, file, reason }) {
  if (!in_file) return badge(use === "ignore" ? "plain" : "warning", "Not in this file");
  return file ? holds(file) : h("span.quiet", contents({ reason }));
}

/** A column that the source model does not take can still be the new model's label. */
function labelChoice({ name, use }, draft) {
  const choices = ["label", "ignore"].map((own) => [own, USES[own]]);
  return columnSelect("use", name, choices, use, (own) => draft.changeColumn(name, { use: own }));
}
