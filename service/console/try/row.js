// A table's row as a form, with a field for each column.

import { h, newId } from "../dom.js";
import { field, numeric } from "../fields.js";
import { select } from "../widgets.js";

export const MOST_FIELDS = 200;
const MOST_OPTIONS = 200;

/** `onChange(texts)` gets what `texts` gives. `write` takes a row or those texts, and `read` gives a row. */
export function rowForm(columns, onChange) {
  const cells = columns.map(cellInput);
  const byName = (get) => Object.fromEntries(columns.map(({ name }, at) => [name, get(cells[at])]));
  const texts = () => byName(({ text }) => text());
  const fields = columns.map(({ name }, at) => [field(name, cells[at].control), cells[at].list]);
  return {
    element: h("div.fields.tight", { oninput: () => onChange(texts()) }, fields),
    write: (row) =>
      columns.forEach(({ name }, at) => cells[at].write(Object.hasOwn(row, name) ? row[name] : null)),
    read: () => byName(({ read }) => read()),
    texts,
  };
}

function cellInput(column) {
  const subject = { "data-subject": `column '${column.name}'` };
  const isChoice = column.values.length > 0 && column.values.length <= MOST_OPTIONS;
  return (isChoice ? choiceInput : textInput)(column, subject);
}

function choiceInput({ kind, values }, attributes) {
  const options = values.map((value, at) => [at, value]);
  const control = select([["", ""], ...options], "", () => {}, attributes);
  // JSON has true where the file had "True".
  const spelled = (cell) => (kind === "boolean" ? String(cell).toLowerCase() : String(cell));
  const read = () => values[control.value] ?? null;
  const write = (cell) =>
    (control.selectedIndex = cell === null ? 0 : 1 + values.map(spelled).indexOf(spelled(cell)));
  return { control, write, read, text: read };
}

function textInput({ kind, values }, attributes) {
  const suggestions = values.map((value) => h("option", { value }));
  const list = values.length > 0 && h("datalist", { id: newId() }, suggestions);
  const isLong = kind === "datetime" || kind === "text" || values.length > 0;
  const control = h(isLong ? "input.long" : "input", { ...attributes, autocomplete: "off", list: list?.id });
  const text = () => (control.value.trim() ? control.value : null);
  const isNumeric = kind === "number" || kind === "integer";
  return {
    control,
    list,
    write: (cell) => (control.value = cell ?? ""),
    read: () => (text() && isNumeric ? numeric(text()) : text()),
    text,
  };
}
