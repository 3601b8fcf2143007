// From an uploaded file to a job: its data, its columns, the method and the name.

import { go, link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { datasetDropzone } from "../dropzone.js";
import {
  bodyProperties,
  checkbox,
  fault,
  faultsOf,
  field,
  only,
  schemaFields,
  textInput,
} from "../fields.js";
import { get, post } from "../service.js";
import { action, card, folded, heading } from "../widgets.js";
import { columnsStep } from "./columns.js";
import { dataStep } from "./data.js";
import { Draft } from "./draft.js";
import { methodStep } from "./method.js";

const SETTINGS = ["promote", "time_limit", "seed", "device"];

export async function trainPage(view) {
  const { query, signal } = view;
  const { models } = await get("models", signal);
  const names = models.map(({ name }) => name);
  const parent = names.includes(query.model) ? await get(path("models", query.model), signal) : null;
  const title = parent
    ? heading(`Retrain ${parent.name}`, `Version ${parent.version} goes on answering meanwhile.`)
    : heading("Train a model");
  if (!query.dataset)
    return [title, card(null, datasetDropzone(view, query.model), await sameData(parent, signal))];

  const [catalogue, api] = await Promise.all([get("methods", signal), get("openapi.json", signal)]);
  const properties = bodyProperties(api.paths["/jobs"].post);
  const draft = new Draft(query.draft);
  draft.name = parent?.name ?? (draft.name || query.model || unusedName(query.file, names));
  const steps = h("div.stack");
  let dataset;

  function drawSteps(read = dataset) {
    dataset = read;
    const inherited = draft.fresh ? null : parent;
    fill(
      steps,
      columnsStep(dataset, draft, inherited),
      methodStep({ catalogue, dataset, draft, inherited, models }),
    );
  }

  const [form, faults] = [h("form.stack", { novalidate: true }), h("div")];
  form.onsubmit = action(faultsOf(form, faults), async () => {
    if (!parent) checkName((draft.name = draft.name.trim()), names);
    draft.save(); // for the way back, if the job fails
    go(link("jobs", (await post("jobs", draft.job(dataset.id, properties))).id));
  });
  const name = textInput(draft.name, (text) => (draft.name = text), { "data-subject": "model name" });
  const last = card(
    parent ? "Train" : "Name and train",
    !parent && h("div.short", field("Name", name, "What callers will ask for.")),
    folded("Job settings", schemaFields(only(properties, SETTINGS), draft.settings)),
    faults,
    h("div.actions", h("button.primary", "Start training")),
  );
  fill(form, steps, last);

  const data = await dataStep(view, api, draft, drawSteps);
  if (parent) data.append(freshField(parent, draft, drawSteps));
  return [title, h("div.stack.numbered", { onchange: () => draft.save() }, data, form)];
}

function freshField({ version }, draft, redraw) {
  const toggle = (fresh) => {
    Object.assign(draft, { fresh, columns: [], options: {} });
    redraw();
  };
  const hint = `Inherit nothing from version ${version}. Callers then see other codes and cluster numbers.`;
  return field("Start over", checkbox(draft.fresh, toggle), hint);
}

/** A link to the data set that `model` was trained on, if a job trained it and has not been pruned. */
async function sameData(model, signal) {
  const job = model?.job && (await get(path("jobs", model.job), signal).catch(() => null));
  return (
    job &&
    h(
      "p",
      h(
        "a",
        { href: link("train", { model: model.name, dataset: job.dataset }) },
        `Or use the data of version ${model.version} again`,
      ),
    )
  );
}

function checkName(name, names) {
  if (!name) throw fault("model name", "Give the model a name.");
  if (names.includes(name))
    throw fault(
      "model name",
      `There is a model called ${name}; choose another name, or retrain it from its page.`,
    );
}

function unusedName(file = "", names) {
  const words = file
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .split(".")[0]
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  const stem = words?.join("-").slice(0, 60) ?? "model";
  let name = stem;
  for (let count = 2; names.includes(name); count++) name = `${stem}-${count}`;
  return name;
}
