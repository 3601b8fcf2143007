// What the user has chosen for a job so far. It is kept in the URL, so that a reload loses nothing.

import { remember } from "../address.js";
import { typed } from "../fields.js";

/** A job's own settings, which no retrain inherits. */
export const SETTINGS = ["promote", "time_limit", "seed", "device"];
export const RULE_SETTINGS = ["rule", "no_rule"];
const CHOICES = ["method", "from", "fresh", "options", "index", "no_index", "id"];
const FILE_SETTINGS = ["sheet", "header_line", "last_line", "date_order", "decimal", "encoding"];

export class Draft {
  name = "";
  method = ""; // until the user picks one, or sets an option of the one that is offered
  from = "";
  fresh = false;
  index = false;
  no_index = false; // to drop an index that a retrain would inherit
  id = "";
  options = {}; // the method's
  reading = {}; // how the file is read
  settings = {}; // the job's own, such as the seed, and its rules
  columns = []; // {name, use, kind} for each column that the user has changed

  constructor(saved = "{}") {
    Object.assign(this, JSON.parse(saved));
  }

  /** The form that sent a job with these `settings`. `uploaded` describes the job's data set. */
  static of(settings, uploaded, isRetrain) {
    const { label = [], ignore = [], kind = {}, na = [] } = settings;
    const draft = Object.assign(new Draft(), given(settings, CHOICES));
    draft.index ||= Boolean(draft.id);
    draft.settings = given(settings, SETTINGS);
    for (const [name, texts] of Object.entries(given(settings, RULE_SETTINGS)))
      draft.settings[name] = texts.join("\n");
    draft.reading = given({
      ...Draft.fileSettings(settings),
      ...given(settings, ["image_size"]),
      na: na.join("\n"),
    });
    if (uploaded.problem || (isRetrain && !draft.fresh)) {
      // The file may be unreadable without these settings, and a retrain has no controls for each column.
      const kinds = Object.entries(kind).map((entry) => entry.join("="));
      Object.assign(draft.reading, given({ ignore: ignore.join("\n"), kind: kinds.join("\n") }));
    } else {
      for (const [name, own] of Object.entries(kind)) draft.changeColumn(name, { use: "input", kind: own });
      for (const name of ignore) draft.changeColumn(name, { use: "ignore" });
    }
    for (const name of label) draft.changeColumn(name, { use: "label" });
    return draft;
  }

  /** Those of a job's `settings` that describe its file, and not the model. */
  static fileSettings(settings) {
    return given(settings, FILE_SETTINGS);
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

  /** The column of the index's ids has no other use. */
  chooseId(name) {
    this.id = name;
    this.columns = this.columns.filter((column) => column.name !== name);
  }

  /** Forgets what was chosen for other columns, such as those of another sheet. */
  keepColumns(names) {
    this.columns = this.columns.filter(({ name }) => names.includes(name));
    if (!names.includes(this.id)) this.id = "";
  }

  /** The body of POST /jobs, whose `properties` are given. What is empty is left out, and so inherited. */
  job(dataset, properties) {
    const typedIn = typed(properties, { ...this.reading, ...this.settings });
    const used = (use) => this.columns.filter((column) => column.use === use).map(({ name }) => name);
    const kinds = this.columns.filter(({ kind }) => kind).map(({ name, kind }) => [name, kind]);
    const stillIgnored = (typedIn.ignore ?? []).filter((name) => !this.column(name).use);
    return given({
      ...typedIn,
      ...given(this, CHOICES),
      model: this.name,
      dataset: dataset.id,
      file_name: dataset.file_name,
      label: used("label"),
      ignore: [...stillIgnored, ...used("ignore")],
      kind: { ...typedIn.kind, ...Object.fromEntries(kinds) },
    });
  }
}

/** The `fields` of those `names` that are not empty. */
function given(fields, names = Object.keys(fields)) {
  const isEmpty = (value) =>
    [undefined, null, "", false].includes(value) || (typeof value === "object" && !Object.keys(value).length);
  return Object.fromEntries(names.map((name) => [name, fields[name]]).filter(([, value]) => !isEmpty(value)));
}
