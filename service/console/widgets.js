// The small parts that pages are made of.

import { fill, focusOn, h, newId } from "./dom.js";
import { counted } from "./format.js";
import { reword } from "./wording.js";

export const FIRST_ROWS = 50;

export function heading(title, summary, ...actions) {
  return h(
    "header.heading",
    h("div", h("h1", title), summary && h("p.quiet", summary)),
    h("div.actions", actions),
  );
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const empty = (title, text, ...more) => h("div.empty", h("h2", title), h("p.quiet", text), more);
export const loading = (text) => h("p.loading", { role: "status" }, text);
export const folded = (title, ...content) => h("details.folded", h("summary", title), content);

/** `tone` is "plain", "good", "warning" or "bad". */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, content);
/** One of the service's messages, which then names the console's fields and not flags. */
export const message = (text) => h("span.message", reword(text ?? ""));
export const failure = (error) => notice("bad", message(error.message));
// A note of several lines is laid out in columns, for a terminal.
const note = (text) => h("li", text.includes("\n") ? h("pre", message(text)) : message(text));
export const notes = (texts) => texts.length > 0 && h("ul.notes", texts.map(note));

/** `entries` are [name, value]. One with no value is left out. */
export const facts = (entries) => terms("dl.facts", entries);

/** `entries` are [name, value, a remark]. */
export const tiles = (entries) => terms("dl.tiles", entries);

function terms(selector, entries) {
  const term = ([name, value, remark]) =>
    h("div", h("dt", name), h("dd", value), remark && h("dd.quiet", remark));
  return h(selector, entries.filter(([, value]) => value !== null && value !== undefined).map(term));
}

/** A bar of a `share` from 0 to 1. It is decorative, so the number must be shown beside it. */
export const meter = (share, tone = "plain") =>
  h(`span.meter.${tone}`, { style: { "--share": Math.min(share, 1) || 0 } });

/** `columns` are [title, cell(item), classes]. The class "wide" hides one on a phone. */
export function table(columns, items) {
  const cell = (tag, classes, content, attributes) => h(tag, { class: classes, ...attributes }, content);
  const row = (item) =>
    h(
      "tr",
      columns.map(([, content, classes]) => cell("td", classes, content(item))),
    );
  const head = h(
    "tr",
    columns.map(([title, , classes]) => cell("th", classes, title, { scope: "col" })),
  );
  const body = h("tbody", items.slice(0, FIRST_ROWS).map(row));
  const more = h(
    "button.more",
    { type: "button", onclick: showAll },
    `Show all ${counted(items.length, "row")}`,
  );

  function showAll() {
    for (const item of items.slice(FIRST_ROWS)) body.append(row(item));
    focusOn(body.rows[FIRST_ROWS]);
    more.remove();
  }

  return h("div.table", h("table", h("thead", head), body), items.length > FIRST_ROWS && more);
}

/** `options` are [value, text]. */
export function select(options, value, onChange, attributes = {}) {
  const items = options.map(([value, text]) => h("option", { value }, text));
  return h("select", { ...attributes, value, onchange: (event) => onChange(event.target.value) }, items);
}

/** A row of radio buttons. `options` are [value, text]; rows that share a `name` are one choice. */
export function choices(title, options, value, onChange, name = newId()) {
  const choice = ([own, text]) =>
    h(
      "label",
      h("input", { type: "radio", name, value: own, checked: own === value, onchange: () => onChange(own) }),
      h("span", text),
    );
  return h("div.choices", { role: "radiogroup", "aria-label": title }, options.map(choice));
}

/**
 * A listener that runs `task`, one at a time. `place`, an element or a function, gets its error.
 * Its button is not disabled meanwhile, as that would lose the keyboard's focus.
 */
export function action(place, task) {
  const show = place instanceof Element ? (error) => fill(place, error && failure(error)) : place;
  let running = false;
  return async (event) => {
    event.preventDefault();
    if (running) return;
    const button = event.submitter ?? event.currentTarget;
    running = true;
    button.ariaBusy = "true";
    show(null);
    try {
      await task(event);
    } catch (error) {
      if (error.name !== "AbortError") show(error);
    }
    running = false;
    button.ariaBusy = null;
  };
}
