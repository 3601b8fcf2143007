// The step in which the user checks what was inferred, and marks labels, columns to ignore and kinds.

import { h } from "../dom.js";
import { checkbox, field } from "../fields.js";
import { allColumns, COLUMN_FACTS, imageFacts, USES } from "../schema.js";
import { badge, card, select, table } from "../widgets.js";

const KINDS = ["number", "integer", "category", "boolean", "datetime"].map((kind) => [kind, kind]);

/** `inherited` is the version whose columns a retrain keeps, if any. */
export function columnsStep({ schema, columns, labels }, draft, inherited) {
  if (!schema) return card("Columns", h("p.quiet", "They appear once the file can be read."));
  draft.keepColumns([
    ...(schema.kind === "table" ? allColumns(schema).map(({ name }) => name) : []),
    ...labels,
  ]);
  const beside = !inherited && labelFields(labels, draft);
  if (schema.kind === "image") return card("Images", imageFacts(schema), beside);
  if (inherited?.schema.kind === "table") return keptColumns(inherited, schema, columns);
  const about =
    "The model learns from the inputs. A label scores and colours the results, or is what a supervised method predicts.";
  const rows = allColumns(schema).map((column) => ({ ...column, ...controls(column, draft) }));
  const parts = [...COLUMN_FACTS, ["Kind", (row) => row.kindControl], ["Use", (row) => row.useControl]];
  return card("Columns", h("p.quiet", about), table(parts, rows), beside);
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
    if (chosen.use === "input") chosen.kind ||= "category";
    kindControl.value = chosen.kind;
    kindControl.disabled = chosen.use === "ignore";
    const differing = (part) => (chosen[part] && chosen[part] !== column[part] ? chosen[part] : undefined);
    draft.changeColumn(column.name, {
      use: differing("use"),
      kind: chosen.use === "ignore" ? undefined : differing("kind"),
    });
  }

  const kinds = column.kind ? KINDS : [["", "–"], ...KINDS];
  const kindAttributes = { "aria-label": `Kind of ${column.name}`, disabled: chosen.use === "ignore" };
  const kindControl = select(kinds, chosen.kind, (kind) => change({ kind }), kindAttributes);
  const useControl = select(Object.entries(USES), chosen.use, (use) => change({ use }), {
    "aria-label": `Use of ${column.name}`,
  });
  return { kindControl, useControl };
}

function keptColumns({ version, schema: kept }, schema, inFile) {
  const known = allColumns(kept);
  const added = allColumns(schema).filter(({ name }) => !known.some((column) => column.name === name));
  const standing = ({ name, use }) => {
    if (use === "input" && inFile && !inFile.includes(name)) return badge("warning", "Not in this file");
    return USES[use];
  };
  const rows = [...known, ...added.map(({ name }) => ({ name, use: "ignore", reason: "new in this file" }))];
  const about = `A retrain keeps the columns of version ${version}, so that its callers need not change. To choose others, start over.`;
  return card(
    "Columns",
    h("p.quiet", about),
    table([...COLUMN_FACTS, ["Kind", ({ kind }) => kind], ["Use", standing]], rows),
  );
}
