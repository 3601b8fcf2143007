// The user's columns in an answer: which of the model's inputs each is, and how its cells are written.

import { cell } from "../format.js";
import { isRecord } from "../json.js";

const DECIMAL_MARK = /\d([.,])(?:\d{1,2}|\d{4,})\D*$/; // before three digits, it could separate thousands
const AMOUNT = /^\s*(?:[-−+(]|\p{Sc}|\s)*[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?(?:[%)]|\p{Sc}|\s)*$/iu;
const SHORT_DATE = /^(\d{1,2})[./-](\d{1,2})[./-](\d{2,4}(?:[ ,].*)?)$/;

/**
 * The columns that show the `cells` under a heading. There are several if the model reads cells nested in them.
 * `inputs` are the names that the model reads, and `schema` is missing under the operations key.
 */
export function columnsOf(heading, cells, { inputs, schema }) {
  const looseInputs = inputs.map(looseName);

  function split(keys, cells) {
    const name = keys.join(".");
    const place = inputs.includes(name) ? inputs.indexOf(name) : looseInputs.indexOf(looseName(name));
    const prefix = `${looseName(name)}.`;
    const within = inputs.filter((_, at) => place < 0 && looseInputs[at].startsWith(prefix));
    if (!within.length || !cells.every((own) => typeof own === "object"))
      return [new Column(keys, cells, inputs[place], place, schema?.columns?.[place])];
    const sent = cells.flatMap((own) => Object.keys(own ?? {}));
    // An object that is null in every row is a gap in each of its columns.
    const parts = new Set(
      sent.length ? sent : within.map((input) => input.slice(prefix.length).split(".")[0]),
    );
    return [...parts].flatMap((key) =>
      split(
        [...keys, key],
        cells.map((own) => partOf(own, key) ?? null),
      ),
    );
  }

  return split([heading], cells);
}

class Column {
  #keys;
  #described;
  #decimal;
  #dayFirst;

  /** One that the model reads has its name there as `input`, its `place`, and perhaps the schema's entry. */
  constructor(keys, cells, input, place, described) {
    Object.assign(this, { name: keys.join("."), cells, input, place });
    [this.#keys, this.#described] = [keys, described];
  }

  /** Its entry in a row of a reply, which is flat or is nested as the user's was. Undefined if it has none. */
  entryIn(row) {
    if (!isRecord(row)) return row?.[this.place];
    const key = [this.name, this.input].find((own) => Object.hasOwn(row, own));
    return key === undefined ? this.#keys.reduce(partOf, row) : row[key];
  }

  /** A cell as text. A number from the model gets the decimal mark of the user's own. */
  text(value) {
    if (typeof value === "number") return cell(value).replace(".", this.#decimalMark());
    return cell(value === "" ? null : value);
  }

  /** What a cell sorts by: a number for an amount or a date, however it is written, and otherwise itself. */
  sortKey(value) {
    if (typeof value !== "string") return value;
    const [, first, second, rest] = value.match(SHORT_DATE) ?? [];
    if (rest || this.#described?.kind === "datetime") {
      const [month, day] = (this.#dayFirst ??= this.#isDayFirst()) ? [second, first] : [first, second];
      return Date.parse(rest ? `${month}/${day}/${rest}` : value) || value;
    }
    // A double would round a long id.
    if (!AMOUNT.test(value) || /^\d{16}/.test(value)) return value;
    const digits = value.replace(this.#decimalMark() === "," ? /[^\d,e-]/gi : /[^\d.e-]/gi, "");
    const amount = Number(digits.replace(",", "."));
    return Number.isNaN(amount) ? value : /[−(]/.test(value) ? -amount : amount;
  }

  /** As the cells show it, or else as in training. */
  #decimalMark() {
    const markOf = (own) =>
      typeof own === "string" ? own.match(DECIMAL_MARK)?.[1] : typeof own === "number" && ".";
    return (this.#decimal ??= markOf(this.cells.find(markOf)) || (this.#described?.decimal ?? "."));
  }

  #isDayFirst() {
    const dates = this.cells.map((own) => String(own).match(SHORT_DATE));
    const telling = dates.find((date) => date && Math.max(date[1], date[2]) > 12);
    return telling ? telling[1] > 12 : Boolean(this.#described?.day_first);
  }
}

const partOf = (value, key) => (value && Object.hasOwn(value, key) ? value[key] : undefined);

/** The service matches columns whatever their case, and with `_` for a space. */
const looseName = (name) =>
  name
    .trim()
    .toLowerCase()
    .replace(/[\s_]+/g, " ");
