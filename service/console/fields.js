// Form fields, drawn from the JSON Schemas that the service publishes.

import { fill, h, newId } from "./dom.js";
import { isOffered, suggestedControls, unfold } from "./suggestions.js";
import { failure, select } from "./widgets.js";
import { labelOf, says } from "./wording.js";

/** A labelled control. `hint` is shown under it, and a screen reader reads it out. */
export function field(label, control, hint) {
  const [id, hintId] = [newId(), newId()];
  control.id = id;
  control.setAttribute("aria-describedby", hintId);
  const parts = [h("label", { for: id }, label), control];
  const about = h("div.hint", { id: hintId }, hint, h("div.fault"));
  return control.type === "checkbox"
    ? h("div.field.check", parts.reverse(), about)
    : h("div.field", parts, about);
}

/** Marks the control of an `option`, or of that option for one `column`, so that messages can point at it. */
export function forOption(option, control, column) {
  Object.assign(control.dataset, { subject: `option '${option}'` }, column !== undefined && { column });
  return control;
}

/** The field of one of the service's options, under the label by which messages name it. */
export const optionField = (option, control, hint) =>
  field(labelOf(option), forOption(option, control), hint);

export function textInput(value, onInput, attributes = {}, tag = "input") {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h(tag, { ...plain, ...attributes, value, oninput: (event) => onInput(event.target.value) });
}

export function checkbox(checked, onChange, attributes = {}) {
  return h("input", {
    ...attributes,
    type: "checkbox",
    checked,
    onchange: (event) => onChange(event.target.checked),
  });
}

/**
 * A field for each of a schema's `properties`. What the user changes is kept in `values`, mostly as
 * text, which the service reads and checks as it does a flag's. `usual` overrides the schema's defaults.
 */
export function schemaFields(properties, values, usual = {}) {
  const draw = ([name, schema]) => {
    const fallback = usual[name] ?? schema.default;
    const keep = (value) =>
      value === "" || value === fallback ? delete values[name] : (values[name] = value);
    return optionField(name, control(schema, values[name], fallback, keep), schema.description);
  };
  return h("div.fields", Object.entries(properties).map(draw));
}

function control(schema, value, fallback, keep) {
  const [first, ...others] = alternatives(schema);
  if (first.type === "boolean" && !others.length) return checkbox(value ?? fallback, keep);
  if (first.enum && !others.length) {
    const options = first.enum.map((option) => [option, option]);
    return select(fallback ? options : [["", "Not set"], ...options], value ?? fallback ?? "", keep);
  }
  if (isList(schema)) return textInput(value, keep, { rows: 2, placeholder: "One on each line" }, "textarea");
  if (first.type === "object")
    return textInput(value, keep, { rows: 2, placeholder: "COLUMN=KIND on each line" }, "textarea");
  return textInput(value, keep, { placeholder: String(fallback ?? "") });
}

const alternatives = (schema) => (schema.anyOf ?? [schema]).filter((part) => part.type !== "null");
const isList = (schema) => schema.type === "array" && schema.items.type === "string";

/** `values` as JSON: lines as a list or an object, and numbers as numbers where the schema takes no text. */
export function typed(properties, values) {
  const read = (schema, value) => {
    const lines = String(value)
      .split("\n")
      .filter((line) => line.trim());
    if (isList(schema)) return lines;
    if (schema.type === "object")
      return Object.fromEntries(
        lines.map((line) => line.split(/=(?=[^=]*$)/)).map(([key, kind]) => [key, kind?.trim() ?? ""]),
      );
    return alternatives(schema).every((part) => ["integer", "number"].includes(part.type))
      ? numeric(value)
      : value;
  };
  const known = Object.entries(values).filter(([name]) => Object.hasOwn(properties, name));
  return Object.fromEntries(known.map(([name, value]) => [name, read(properties[name], value)]));
}

/** Text as a number if it is exactly one. Any other is sent as it is, for the service to read or refuse. */
export function numeric(text) {
  const isNumber = /^\s*-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?\s*$/i.test(text) && !/^\s*-?\d{16}/.test(text);
  return isNumber ? Number(text) : text;
}

/** A client-side validation error for the control with this `data-subject`. */
export const fault = (subject, message) => Object.assign(new Error(message), { subject });

/**
 * For `action`: shows an error at the one field of `form` that it names, or else in `place`, until a field is
 * changed. A control's `data-subject` is what the service's messages call it. It is not its `name`, with
 * which a column could hide a form's own methods.
 */
export function formErrors(form, place) {
  function clear() {
    for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
    for (const shown of [place, ...form.querySelectorAll(".fault")]) fill(shown);
  }

  form.addEventListener("input", clear);
  return (error) => {
    clear();
    if (!error) return;
    const shown = failure(error);
    const controls = namedControls(form, error, shown);
    for (const control of controls) control.setAttribute("aria-invalid", "true");
    controls.forEach(unfold);
    const [first, ...others] = controls.filter((control) => control.closest(".field"));
    const isBeside = first && !others.length;
    fill(isBeside ? first.closest(".field").querySelector(".fault") : place, shown);
    if (isBeside) first.focus();
    else shown.scrollIntoView({ block: "nearest" });
  };
}

/** The controls that would solve an error, or else the first that it is about. */
function namedControls(form, { subject, message }, shown) {
  const suggested = new Set(subject ? [] : suggestedControls(shown).filter((own) => form.contains(own)));
  if (suggested.size) return [...suggested];
  const isNamed = (control) => isOffered(control) && says(subject ?? message, control.dataset.subject);
  return [...form.querySelectorAll("[data-subject]")].filter(isNamed).slice(0, 1);
}

/** The properties of the JSON body that a route of the OpenAPI document takes. */
export const bodyProperties = (route) =>
  route.requestBody?.content["application/json"]?.schema.properties ?? {};

export const only = (properties, names) => Object.fromEntries(names.map((name) => [name, properties[name]]));
export const without = (properties, names) =>
  only(
    properties,
    Object.keys(properties).filter((name) => !names.includes(name)),
  );
