// Links the words of a message to the fields that they name, if those are on the page.

import { fill, h } from "./dom.js";

/**
 * Words that name `settings`, each `{option, column, value}`. They become a button that gives each field its
 * value or, with no value, goes to the field. In an error or a warning, the fields are also highlighted.
 */
export const suggestion = (settings, ...words) =>
  Object.assign(h("field-suggestion", words), { settings, words });

/** The controls on the page that the messages in `element` name. */
export const suggestedControls = (element) =>
  [...element.querySelectorAll("field-suggestion")].flatMap(({ settings }) => settings.flatMap(controlsOf));

/** Opens each folded section that a control is in. */
export function unfold(control) {
  for (let part = control; (part = part.parentElement?.closest("details"));) part.open = true;
}

/** Whether a control is part of the page as it is now. A folded one is. */
export const isOffered = (control) => !control.closest("[hidden]");

// Only an element of its own learns when it joins the page, and when it leaves.
customElements.define(
  "field-suggestion",
  class extends HTMLElement {
    connectedCallback() {
      queueMicrotask(() => this.#link()); // once the rest of the form is drawn
    }

    disconnectedCallback() {
      queueMicrotask(highlight);
    }

    #link() {
      const controls = this.settings.map(controlsOf);
      if (!this.isConnected || controls.some((found) => !found.length)) return;
      const onclick = () => this.settings.forEach(apply);
      fill(this, h("button.suggestion", { type: "button", onclick }, this.words));
      if (this.closest(PROBLEMS)) controls.flat().forEach(unfold);
      highlight();
    }
  },
);

const PROBLEMS = ".notice:is(.bad, .warning):not(.advisory)";

/** Marks the fields that the page's errors and warnings name, and no others. */
function highlight() {
  const named = new Set([...document.querySelectorAll(PROBLEMS)].flatMap(suggestedControls));
  for (const control of document.querySelectorAll("[data-subject]"))
    control.toggleAttribute("data-highlighted", named.has(control));
}

/** A column's own control, or else the option's field, or else its control for each column. */
function controlsOf({ option, column, value }) {
  const controls = [...document.querySelectorAll(`[data-subject="option '${option}'"]`)].filter(isOffered);
  const of = (wanted) => controls.find(({ dataset }) => dataset.column === wanted);
  const control = of(column) ?? of(undefined);
  if (!control) return column === undefined ? controls : [];
  return value === undefined || control.type || radioOf(control, value) ? [control] : [];
}

const radioOf = (group, value) => [...group.querySelectorAll("input")].find((radio) => radio.value === value);

/** Changes a field as the user would. It takes the focus, since the message is about to go. */
function apply(setting) {
  const { column, value } = setting;
  const [found] = controlsOf(setting);
  if (!found) return;
  const control = found.type ? found : (radioOf(found, value) ?? found.querySelector("input"));
  unfold(control);
  control.focus();
  if (value === undefined) return;
  if (control.type === "radio") control.checked = true;
  else if (control.type === "checkbox") control.checked = value;
  else if (control.type === "textarea")
    control.value = withLine(control.value, column === undefined ? value : `${column}=${value}`);
  else control.value = value;
  for (const name of ["input", "change"]) control.dispatchEvent(new Event(name, { bubbles: true }));
}

const withLine = (text, line) => [...text.split("\n").filter((own) => own && own !== line), line].join("\n");
