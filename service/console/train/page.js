// The training form: a job's data, its columns, the method and the name.

import { go, link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { datasetDropzone } from "../dropzone.js";
import {
  bodyProperties,
  checkbox,
  fault,
  formErrors,
  field,
  only,
  schemaFields,
  textInput,
} from "../fields.js";
import { get, post } from "../service.js";
import { action, card, folded, heading, notice } from "../widgets.js";
import { columnsShown, columnsStep } from "./columns.js";
import { dataStep } from "./data.js";
import { Draft, RULE_SETTINGS, SETTINGS } from "./draft.js";
import { methodStep } from "./method.js";
import { Preview } from "./preview.js";

export async function trainPage(view) {
  const { query, signal } = view;
  const [{ models, training }, earlier] = await Promise.all([
    get("models", signal),
    query.job && !query.draft ? get(path("jobs", query.job), signal) : null,
  ]);
  const isRetrain = !query.new && models.some(({ name }) => name === query.model);
  const describeParent = () => (isRetrain ? get(path("models", query.model), signal) : null);
  let parent = await describeParent();
  if (!query.dataset) {
    const zone = datasetDropzone(view, query.model);
    return [title(parent), card(null, zone, await sameData(parent, signal))];
  }

  const [catalogue, api, uploaded] = await Promise.all(
    ["methods", "openapi.json", path("datasets", query.dataset)].map((route) => get(route, signal)),
  );
  const properties = bodyProperties(api.paths["/jobs"].post);
  const draft = earlier ? Draft.of(earlier.settings, uploaded) : new Draft(query.draft);
  if (query.reading && !query.draft) draft.reading = JSON.parse(query.reading);
  const names = [...models, ...training].map(({ name }) => name);
  draft.name = parent?.name ?? (draft.name || query.model || unusedName(query.file, names));
  const preview = new Preview({ api, draft, uploaded, model: parent?.name, signal });
  await preview.start();
  // No job inherits this setting, so the form offers it again and sends it.
  if (preview.plan?.base?.promote === "never" && !earlier && !query.draft) draft.settings.promote = "never";

  const [top, columns, method, outlook] = [h("div"), h("div"), h("div"), h("div.stack", { role: "status" })];
  const [drawTitle, drawColumns, drawMethod] = [top, columns, method].map(whenChanged);

  function draw() {
    const { dataset, plan } = preview;
    drawTitle([parent?.version, parent?.promoted], () => title(parent));
    data.show();
    drawColumns(columnsShown(dataset, plan), () => columnsStep(dataset, plan, draft));
    drawMethod([dataset.schema?.kind, plan?.base ?? null], () =>
      methodStep({ catalogue, dataset, plan, draft, models }),
    );
    drawOutlook();
  }

  function drawOutlook() {
    const { plan, fileProblem } = preview;
    const problem = fileProblem ? "The data cannot be used as it is read now; see above." : plan?.problem;
    fill(outlook, h("p", promotion(draft, parent, plan)), problem && notice("warning", problem));
  }

  /** Previews the job with the current choices, and redraws the form. */
  async function update() {
    do {
      await data.whileReading(preview.update());
      draw(); // which forgets the choices for columns that the file no longer has
    } while (!preview.isCurrent);
  }

  /** Stops a job that would differ from what the form showed when its button was pressed. */
  async function checkShown() {
    const [seen, isRead, shown] = [parent, preview.isRead, preview.summary];
    parent = await describeParent();
    if (["version", "created", "promoted"].some((key) => parent?.[key] !== seen?.[key])) {
      preview.forget();
      await update();
      throw new Error(
        `${parent.name} has changed since this form was opened. The form now follows version ${parent.version}; check it, and start again.`,
      );
    }
    const hasOtherBase = parent && draft.fresh === Boolean(preview.plan?.base); // "Start over" has just changed
    if (isRead && !hasOtherBase) return;
    await update();
    if (!isRead && preview.summary !== shown)
      throw new Error("The file has been read with the new settings. Check what it holds, and start again.");
  }

  const [form, faults] = [h("form.stack", { novalidate: true }), h("div")];
  form.onsubmit = action(formErrors(form, faults), async () => {
    if (!(draft.name = draft.name.trim())) throw fault("model name", "Give the model a name.");
    await checkShown();
    draft.save(); // so that going back restores the form if the job fails
    const job = { ...draft.job(uploaded.id, properties), ...(parent ? { planned_on: parent.version } : { new: true }) };
    const { id } = await post("jobs", job).catch((error) => {
      throw !parent && error.code === "conflict" ? fault("model name", error.message) : error;
    });
    go(link("jobs", id));
  });
  const name = textInput(draft.name, (text) => (draft.name = text), { "data-subject": "model name" });
  const [promote, ...others] = SETTINGS;
  const rules = folded("Rules", schemaFields(only(properties, RULE_SETTINGS), draft.settings));
  rules.open = RULE_SETTINGS.some((name) => name in draft.settings);
  rules.hidden = (uploaded.schema?.kind ?? "table") !== "table";
  const last = card(
    parent ? "Train" : "Name and train",
    !parent && h("div.short", field("Name", name, "What callers will ask for.")),
    h("div.short", schemaFields(only(properties, [promote]), draft.settings)),
    rules,
    folded("Job settings", schemaFields(only(properties, others), draft.settings)),
    outlook,
    faults,
    h("div.actions", h("button.primary", "Start training")),
  );
  fill(form, columns, method, last);

  const data = dataStep(view, { api, draft, uploaded, preview, update });
  if (parent) data.element.append(freshField(draft));
  const onchange = () => {
    draft.save();
    drawOutlook();
    update().catch(data.fail);
  };
  draw();
  if (!preview.plan && !preview.fileProblem) update().catch(data.fail);
  return [top, h("div.stack.numbered", { onchange }, data.element, form)];
}

/** A function that redraws `place` only if what it shows has changed, and keeps the focus. */
function whenChanged(place) {
  let drawn;
  return (shown, content) => {
    if (drawn === JSON.stringify(shown)) return;
    drawn = JSON.stringify(shown);
    const focused = place.querySelector(":focus")?.ariaLabel;
    fill(place, content());
    [...place.querySelectorAll("[aria-label]")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  };
}

function title(parent) {
  if (!parent) return heading("Train a model");
  const { name, version, promoted } = parent;
  const subtitle = promoted
    ? `Version ${version} goes on answering meanwhile.`
    : `No version is served. A retrain follows the newest, version ${version}.`;
  return heading(`Retrain ${name}`, subtitle);
}

/** Says whether the new version will be promoted. */
function promotion({ settings: { promote }, fresh }, parent, plan) {
  if (promote === "never") return "The new version will be stored, and not served until you say so.";
  if (promote === "always" || !parent?.promoted) return "The new version will be served once it is trained.";
  if (fresh || plan?.drop_in === false)
    return `The new version starts over, with other codes and cluster numbers, so expect the gate to keep version ${parent.version} in service.`;
  return `The new version will be served in place of version ${parent.version} if it passes the gate.`;
}

function freshField(draft) {
  const toggle = (fresh) => Object.assign(draft, { fresh, columns: [], options: {} });
  const hint = "Inherit nothing from an earlier version. Callers then see other codes and cluster numbers.";
  return field("Start over", checkbox(draft.fresh, toggle), hint);
}

/** A link to the data set that `model` was trained on, if a job trained it and has not been pruned. */
async function sameData(model, signal) {
  const job = model?.job && (await get(path("jobs", model.job), signal).catch(() => null));
  if (!job) return null;
  // It is the same file, so the settings that describe that file still hold.
  const reading = JSON.stringify(Draft.fileSettings(job.settings));
  const href = link("train", { model: model.name, dataset: job.dataset, reading });
  return h("p", h("a", { href }, `Or use the data of version ${model.version} again`));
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
