// Many rows or images, a page at a time. A table of them can be sorted by any column.

import { fill, h } from "./dom.js";
import { counted } from "./format.js";

const PAGE_ROWS = 25;
const MOST_COLUMNS = 200;
const LONGEST_LINE = 50; // characters
const TEXT_ORDER = new Intl.Collator(undefined, { numeric: true });

/** Shows `draw(some)` for one page of `items`, above buttons for the others. `show` starts on other items. */
export function pager(items, draw, { size = PAGE_ROWS, noun = "row" } = {}) {
  const [place, status] = [h("div"), h("span.quiet", { role: "status" })];
  let first = 0;
  // A button that cannot go on is not disabled, as that would lose the keyboard's focus.
  const step = (text, by) =>
    h("button", { type: "button", onclick: ({ target }) => target.ariaDisabled || turn(first + by) }, text);
  const [previous, next] = [step("Previous", -size), step("Next", size)];
  const bar = h("div.toolbar.pager", status, h("div.actions", previous, next));

  function turn(to) {
    first = to;
    const end = Math.min(first + size, items.length);
    const content = draw(items.slice(first, end));
    if (content !== place.firstChild) fill(place, content); // a table keeps its frame, and so its scroll and focus
    const range = [first + 1, end].map((at) => at.toLocaleString("en")).join("–");
    fill(status, `${range} of ${counted(items.length, noun)}`);
    previous.ariaDisabled = first === 0 ? "true" : null;
    next.ariaDisabled = end === items.length ? "true" : null;
    bar.hidden = items.length <= size;
  }

  function show(others) {
    items = others;
    turn(0);
  }

  turn(0);
  return { element: h("div.stack", place, bar), show };
}

/**
 * Each of `columns` has a `title` and a `cell(item)`. It may have `classes`, and a `value(item)` to sort by.
 * `sort` is the column that starts in descending order. `rowAttributes(item)` are those of a row's element.
 */
export function grid(columns, items, { sort, label = "Rows", noun, rowAttributes = () => ({}) } = {}) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const headings = new Map(shown.map((column) => [column, heading(column)]));
  const body = h("tbody");
  const table = h("table", h("thead", h("tr", [...headings.values()])), body);
  const frame = h("div.table.grid", { tabindex: 0, role: "group", "aria-label": label }, table);
  const row = (item) =>
    h(
      "tr",
      rowAttributes(item),
      shown.map(({ cell, classes }) => wrapped(h("td", { class: classes }, cell(item)))),
    );
  const pages = pager([], (some) => fill(body, some.map(row)) && frame, { noun });

  function heading(column) {
    const onclick = () => {
      // Numbers start with the largest, and words with the first.
      const current = headings.get(column).ariaSort;
      const isNumeric = items.some((item) => typeof column.value(item) === "number");
      sortBy(column, current ? current === "ascending" : isNumeric);
    };
    const title = column.value ? h("button", { type: "button", onclick }, column.title) : column.title;
    return h("th", { scope: "col", class: column.classes }, title);
  }

  function sortBy(column, isDescending) {
    for (const [own, element] of headings)
      element.ariaSort = own !== column ? null : isDescending ? "descending" : "ascending";
    pages.show(sorted(items, column.value, isDescending));
  }

  if (sort) sortBy(sort, true);
  else pages.show(items);
  const cut =
    columns.length > shown.length &&
    h(
      "p.hint",
      `These are the first ${shown.length} of ${counted(columns.length, "column")}. The download has them all.`,
    );
  return h("div.stack", pages.element, cut);
}

/** Only a long cell takes several lines, so that a wide table is not squeezed. */
function wrapped(cell) {
  cell.classList.toggle("long", cell.textContent.length > LONGEST_LINE);
  return cell;
}

/** Numbers come before words and blanks come last, in either direction. */
function sorted(items, value, isDescending) {
  const keyed = items.map((item) => [value(item), item]);
  const isNumber = ([key]) => typeof key === "number";
  const isBlank = ([key]) => key === null || key === undefined || key === "";
  const sign = isDescending ? -1 : 1;
  const numbers = keyed.filter(isNumber).sort(([one], [other]) => sign * (one - other));
  const words = keyed
    .filter((entry) => !isNumber(entry) && !isBlank(entry))
    .sort(([one], [other]) => sign * TEXT_ORDER.compare(one, other));
  return [...numbers, ...words, ...keyed.filter(isBlank)].map(([, item]) => item);
}
