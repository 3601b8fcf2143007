// What the user has chosen for a job so far. It is kept in the address, so that a reload loses nothing.

import { remember } from "../address.js";
import { typed } from "../fields.js";

export class Draft {
  name = "";
  method = "";
  from = "";
  fresh = false;
  options = {}; // the method's
  reading = {}; // how the file is read
  settings = {}; // the job's own, such as the seed
  columns = []; // {name, use, kind} for each column that the user has changed

  constructor(saved = "{}") {
    Object.assign(this, JSON.parse(saved));
  }

  save() {
    remember({ draft: JSON.stringify(this) });
  }

  column(name) {
    return this.columns.find((column) => column.name === name) ?? {};
  }

  changeColumn(name, changes) {
    this.columns = [
      ...this.columns.filter((column) => column.name !== name),
      { ...this.column(name), name, ...changes },
    ];
  }

  /** Forgets what was chosen for other columns, such as those of another sheet. */
  keepColumns(names) {
    this.columns = this.columns.filter(({ name }) => names.includes(name));
  }

  /** The body of POST /jobs, whose `properties` are given. What is empty is left out, and so inherited. */
  job(dataset, properties) {
    const given = typed(properties, { ...this.reading, ...this.settings });
    const used = (use) => this.columns.filter((column) => column.use === use).map(({ name }) => name);
    const kinds = this.columns.filter(({ kind }) => kind).map(({ name, kind }) => [name, kind]);
    const stillIgnored = (given.ignore ?? []).filter((name) => !this.column(name).use);
    const { name: model, method, from, fresh, options } = this;
    const fields = {
      ...given,
      ...{ model, dataset, method, from, fresh, options },
      label: used("label"),
      ignore: [...stillIgnored, ...used("ignore")],
      kind: { ...given.kind, ...Object.fromEntries(kinds) },
    };
    const isEmpty = (value) =>
      value === "" || value === false || (typeof value === "object" && !Object.keys(value).length);
    return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));
  }
}
