// The inputs of a call: a row in a form, an image, JSON or a file. Each has an `element`, and a `read`
// that gives its `rows` or its `file`, or throws if something is missing.

import { path } from "../address.js";
import { fill, h } from "../dom.js";
import { dropzone } from "../dropzone.js";
import { fault, field, numeric } from "../fields.js";
import { bytes, number } from "../format.js";
import { prettyJson } from "../json.js";
import { exampleRow } from "../schema.js";
import { post, send } from "../service.js";
import { action, choices, select } from "../widgets.js";
import { dataUrl, picture } from "./pictures.js";

const MOST_FIELDS = 60;
const MOST_OPTIONS = 200;
const JSON_ROWS = {
  table: "A list of rows, each an object keyed by column or an array. A gap is null.",
  image: "A list of images, each an array of pixels or a base64 file.",
  ratings: "A list of users, each an object of ratings keyed by item.",
};

/** `onChange` is called for a change that fires no event on a form control. */
export async function inputs(reference, model, onChange, signal) {
  const schema = model?.schema;
  const sampler = model?.operations.includes("generate") && {
    path: path("generate", { model: reference }),
    signal,
    onChange,
  };
  const example = schema && exampleRow(schema);
  const ways = {
    ...(schema?.kind === "table" &&
      schema.columns.length <= MOST_FIELDS && { Row: rowForm(schema.columns, example, sampler) }),
    ...(schema?.kind === "image" && {
      Image: await fileInput(
        "Drop an image, or choose one",
        "It is fitted to the model's size.",
        onChange,
        sampler,
      ),
    }),
    JSON: jsonInput(example, JSON_ROWS[schema?.kind ?? "table"]),
    ...(schema?.kind !== "image" && {
      File: await fileInput("Drop a file, or choose one", "Each of its rows is answered.", onChange),
    }),
  };
  const names = Object.keys(ways);
  const place = h("div.stack");
  let way;
  const choose = (name) => fill(place, (way = ways[name]).element);
  choose(names[0]);
  const picker = h(
    "div.toolbar",
    h("h2", "Input"),
    choices(
      "Input",
      names.map((name) => [name, name]),
      names[0],
      choose,
    ),
  );
  return { element: h("div.stack", picker, place), read: () => way.read() };
}

function rowForm(columns, first, sampler) {
  const cells = columns.map(cellInput);
  const write = (row) => columns.forEach(({ name }, at) => cells[at].write(row[name]));
  write(first);
  const another = sampleButton("Fill in a generated row", sampler, async () =>
    write((await post(sampler.path, {}, sampler.signal)).outputs[0]),
  );
  const fields = h(
    "div.fields.tight",
    columns.map(({ name }, at) => field(name, cells[at].control)),
  );
  return {
    element: [fields, h("p.hint", "A field that is left empty is a gap."), another],
    read: () => ({ rows: [Object.fromEntries(columns.map(({ name }, at) => [name, cells[at].read()]))] }),
  };
}

function cellInput({ name, kind, values }) {
  const subject = { "data-subject": `column '${name}'` };
  if (values.length && values.length <= MOST_OPTIONS) {
    const control = select([["", ""], ...values.map((value, at) => [at, value])], "", () => {}, subject);
    // JSON has true where the file had "True".
    const spelled = (cell) => (kind === "boolean" ? String(cell).toLowerCase() : cell);
    const write = (cell) => (control.selectedIndex = 1 + values.map(spelled).indexOf(spelled(cell)));
    return { control, write, read: () => values[control.value] ?? null };
  }
  const control = h("input", { ...subject, autocomplete: "off" });
  const isNumeric = kind === "number" || kind === "integer";
  const write = (cell) => (control.value = kind === "number" ? number(cell).replaceAll(",", "") : cell);
  return {
    control,
    write,
    read: () => (!control.value.trim() ? null : isNumeric ? numeric(control.value) : control.value),
  };
}

function jsonInput(example, hint) {
  const area = h("textarea.code", {
    "data-subject": "the rows",
    rows: 12,
    spellcheck: "false",
    value: example && prettyJson([example]),
  });

  function read() {
    let given;
    try {
      given = JSON.parse(area.value);
    } catch (error) {
      throw fault(
        "the rows",
        area.value.trim() ? `The rows are not JSON: ${error.message}` : "Write the rows first.",
      );
    }
    if (!Array.isArray(given))
      throw fault("the rows", "The rows must be a list; put even a single row in [ ].");
    return { rows: given };
  }

  return {
    element: field("Rows", area, hint),
    read,
  };
}

async function fileInput(title, hint, onChange, sampler) {
  const shown = h("div.actions");
  let given;

  async function take(file) {
    const preview = file.type.startsWith("image/") && (await dataUrl(file));
    // A generated image is in no file of the user's, so the copied call has to carry it.
    given = file.name ? { file, preview } : { rows: [preview.split(",")[1]], preview };
    fill(
      shown,
      preview && picture(preview, "The image to send"),
      h("p", h("strong", file.name ?? "A generated image"), h("br"), h("span.quiet", bytes(file.size))),
    );
  }

  const sample = async () =>
    take(await (await send({ ...sampler, method: "POST", headers: { Accept: "image/png" } })).blob());
  if (sampler) await sample().catch(() => {}); // the button shows why, if it is tried
  const read = () => {
    if (!given) throw new Error("Choose a file first.");
    return given;
  };
  return {
    element: [
      dropzone(title, hint, (file) => take(file).then(onChange)),
      shown,
      sampleButton("Use another generated image", sampler, sample),
    ],
    read,
  };
}

function sampleButton(text, sampler, task) {
  const faults = h("div");
  return (
    sampler && [
      h(
        "div.actions",
        h(
          "button.slight",
          { type: "button", onclick: action(faults, () => task().then(sampler.onChange)) },
          text,
        ),
      ),
      faults,
    ]
  );
}
