// The inputs of a call: a row in a form, JSON or a file. Each way of giving them has an `element`, and a `read`
// that gives the `rows` or the `file`, or throws if something is missing.

import { path } from "../address.js";
import { fill, h } from "../dom.js";
import { dropzone } from "../dropzone.js";
import { fault, field, schemaFields, textInput, typed } from "../fields.js";
import { bytes } from "../format.js";
import { parseJson, prettyJson } from "../json.js";
import { exampleRow } from "../schema.js";
import { get, post, send } from "../service.js";
import { action, choices, folded } from "../widgets.js";
import { dataUrl, picture } from "./pictures.js";
import { MOST_FIELDS, rowForm } from "./row.js";

const JSON_ROWS = {
  table: "A list of rows, each an object keyed by column or an array. A gap is null.",
  image: "A list of images, each an array of pixels or a base64 file.",
  ratings: "A list of users, each an object of ratings keyed by item.",
};
const FILES = {
  table: ["Drop a file, or choose one", "A table: CSV, Excel, Parquet, JSON or NumPy"],
  image: ["Drop an image, or choose one", "Or many at once, as a zip or an .npz"],
  ratings: ["Drop a file, or choose one", "A table with a line for each rating"],
};

/** `onChange` is called for a change that fires no event on a form control. */
export async function inputs(subject, entries, onChange) {
  const { kind, model } = subject;
  const hasForm = kind === "table" && model?.columns.length <= MOST_FIELDS;
  const example = model && exampleRow(model.schema, await heldOutRow(subject));
  const ways = {
    ...(hasForm && { Row: rowInput(subject, entries.typed, example, onChange) }),
    File: await fileInput(subject, entries, onChange),
    JSON: jsonInput(entries.typed, example, JSON_ROWS[kind]),
  };
  const names = Object.keys(ways);
  const place = h("div.stack");
  const choose = (name) => fill(place, ways[(entries.typed.way = name)].element);
  choose(names.includes(entries.typed.way) ? entries.typed.way : names[0]);
  const options = names.map((name) => [name, name]);
  const picker = h("div.toolbar", h("h2", "Input"), choices("Input", options, entries.typed.way, choose));
  return { element: h("div.stack", picker, place), read: () => ways[entries.typed.way].read() };
}

/** Null if the version has none to give, as when its held-out rows are damaged. It can be called all the same. */
async function heldOutRow({ reference, signal }) {
  return (await get(path("models", reference, "example"), signal).catch(() => null))?.example;
}

function rowInput(subject, entered, example, onChange) {
  const { columns } = subject.model.schema;
  const form = rowForm(columns, (texts) => (entered.row = texts));
  // What was typed for a version with other columns is of no use.
  const fits = entered.row && columns.every(({ name }) => Object.hasOwn(entered.row, name));
  form.write(fits ? entered.row : example);

  function replace(row) {
    form.write(row);
    entered.row = form.texts();
    onChange();
  }

  const generated = async () => (await post(samplePath(subject), {}, subject.signal)).outputs[0];
  const buttons = slightButtons([
    subject.operations.includes("generate") && [
      "Fill in a generated row",
      async () => replace(await generated()),
    ],
    ["Fill in an ordinary row", () => replace(example)],
  ]);
  return {
    element: h(
      "div.stack.row-input",
      form.element,
      h("p.hint", "A field that is left empty is a gap."),
      buttons,
    ),
    read: () => ({ rows: [form.read()] }),
  };
}

function jsonInput(entered, example, hint) {
  const first = entered.json ?? (example && prettyJson([example]));
  const attributes = { class: "code", "data-subject": "the rows", rows: 12 };
  const area = textInput(first, (text) => (entered.json = text), attributes, "textarea");

  function read() {
    if (!area.value.trim()) throw fault("the rows", "Write the rows first.");
    let rows;
    try {
      rows = parseJson(area.value);
    } catch (error) {
      throw fault("the rows", `The rows are not JSON: ${error.message}`);
    }
    if (!Array.isArray(rows))
      throw fault("the rows", "The rows must be a list; put even a single row in [ ].");
    return { rows };
  }

  return { element: field("Rows", area, hint), read };
}

async function fileInput(subject, entries, onChange) {
  const { kind, operations, readingOptions, signal } = subject;
  const [shown, settings] = [h("div.actions"), h("div")];

  function show() {
    const { content, preview } = entries.file;
    const name = h("strong", content.name ?? "A generated image");
    const about = h("p", name, h("br"), h("span.quiet", bytes(content.size)));
    fill(shown, preview && picture(preview, "The image to send"), about);
    if (kind === "image") return;
    const fields = folded("How the file is read", schemaFields(readingOptions, entries.typed.reading));
    fields.open = Object.keys(entries.typed.reading).length > 0;
    fill(settings, fields);
  }

  async function take(content) {
    entries.file = { content, preview: content.type.startsWith("image/") && (await dataUrl(content)) };
    entries.typed.reading = {}; // it described the file before
    show();
  }

  async function takeSample() {
    const request = { method: "POST", path: samplePath(subject), headers: { Accept: "image/png" }, signal };
    await take(await (await send(request)).blob());
  }

  function read() {
    if (!entries.file) throw new Error("Choose a file first.");
    const { content, preview } = entries.file;
    // A generated image is in no file of the user's, so the copied call has to carry it.
    if (!content.name) return { rows: [preview.split(",")[1]] };
    return { file: content, preview, reading: typed(readingOptions, entries.typed.reading) };
  }

  const hasSamples = kind === "image" && operations.includes("generate");
  if (entries.file) show();
  else if (hasSamples) await takeSample().catch(() => {}); // the button shows why, if it is tried
  return {
    element: [
      dropzone(...FILES[kind], (file) => take(file).then(onChange)),
      shown,
      settings,
      hasSamples && slightButtons([["Use a generated image", () => takeSample().then(onChange)]]),
    ],
    read,
  };
}

const samplePath = ({ reference }) => path("generate", { model: reference });

/** `actions` are [text, task], or false. */
function slightButtons(actions) {
  const faults = h("div");
  const button = ([text, task]) =>
    h("button.slight", { type: "button", onclick: action(faults, task) }, text);
  return [h("div.actions.spaced", actions.filter(Boolean).map(button)), faults];
}
