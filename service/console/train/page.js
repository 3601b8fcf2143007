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
  optionField,
  schemaFields,
  textInput,
} from "../fields.js";
import { get, post } from "../service.js";
import { action, card, folded, heading, message, notice } from "../widgets.js";
import { columnsShown, columnsStep } from "./columns.js";
import { dataStep } from "./data.js";
import { Draft, RULE_SETTINGS, SETTINGS } from "./draft.js";
import { methodStep } from "./method.js";
import { Preview, readAgain } from "./preview.js";
import { chooseIndex, similarStep } from "./similar.js";

const ABOUT_RULES =
  "Training finds the rules that the rows obey, such as total = price * quantity. Filled and synthetic " +
  "rows keep to them, and a row that breaks one is an anomaly.";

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
    const why = query.index && h("p", "To find similar rows, train on the rows that you want to search.");
    return [title(parent), card(null, why, zone, await sameData(parent, view))];
  }

  const [catalogue, api, uploaded] = await Promise.all([
    get("methods", signal),
    get("openapi.json", signal),
    describeUpload(view),
  ]);
  const properties = bodyProperties(api.paths["/jobs"].post);
  const draft = earlier ? Draft.of(earlier.settings, uploaded, isRetrain) : new Draft(query.draft);
  if (query.reading && !query.draft) draft.reading = JSON.parse(query.reading);
  const names = [...models, ...training].map(({ name }) => name);
  draft.name = parent?.name ?? (draft.name || query.model || unusedName(uploaded.file_name ?? "", names));
  const preview = new Preview({ api, draft, uploaded, model: parent?.name, signal });
  await preview.start();
  // No job inherits this setting, so the form offers it again and sends it.
  if (preview.plan?.base?.promote === "never" && !earlier && !query.draft) draft.settings.promote = "never";
  const indexing = { draft, preview, earlier: parent?.index };
  if (query.index && !query.draft) chooseIndex(true, indexing);

  const [top, columns, method, outlook] = [h("div"), h("div"), h("div"), h("div.stack", { role: "status" })];
  const [drawTitle, drawColumns, drawMethod] = [top, columns, method].map(whenChanged);

  function draw() {
    const { dataset, plan } = preview;
    drawTitle([parent?.version, parent?.promoted], () => title(parent));
    data.show();
    drawColumns(columnsShown(dataset, plan, draft), () => columnsStep(dataset, plan, draft));
    drawMethod([dataset.schema?.kind, plan?.base ?? null], () =>
      methodStep({ catalogue, dataset, plan, draft, models }),
    );
    similar.show();
    drawOutlook();
  }

  function drawOutlook() {
    const { plan, fileProblem } = preview;
    const planProblem = preview.isCurrent && plan?.problem;
    const problem = fileProblem ? "The data cannot be used as it is read now; see above." : planProblem;
    fill(outlook, h("p", promotion(draft, parent, plan)), problem && notice("warning", message(problem)));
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
        `${parent.name} has changed since this form was opened. ` +
          `The form now follows version ${parent.version}; check it, and start again.`,
      );
    }
    // It has if "Start over" has just been changed.
    const hasOtherBase = parent && draft.fresh === Boolean(preview.plan?.base);
    if (isRead && !hasOtherBase) return;
    await update();
    if (!isRead && preview.summary !== shown)
      throw new Error("The file has been read with the new settings. Check what it holds, and start again.");
  }

  const [page, form, faults] = [h("div.stack.numbered"), h("form.stack", { novalidate: true }), h("div")];
  form.onsubmit = action(formErrors(page, faults), async () => {
    if (!(draft.name = draft.name.trim())) throw fault("model name", "Give the model a name.");
    await checkShown();
    draft.save(); // so that going back restores the form if the job fails
    const condition = parent ? { planned_on: parent.version } : { new: true };
    const job = { ...draft.job(uploaded, properties), ...condition };
    const { id } = await post("jobs", job).catch((error) => {
      throw !parent && error.code === "conflict" ? fault("model name", error.message) : error;
    });
    go(link("jobs", id));
  });
  const name = textInput(draft.name, (text) => (draft.name = text), { "data-subject": "model name" });
  const [promote, ...others] = SETTINGS;
  const section = (title, names, about) => {
    const element = folded(
      title,
      h("div.stack", about, schemaFields(only(properties, names), draft.settings)),
    );
    element.open = names.some((name) => name in draft.settings);
    return element;
  };
  const rules = section("Rules", RULE_SETTINGS, h("p.quiet", ABOUT_RULES));
  rules.hidden = (uploaded.schema?.kind ?? "table") !== "table";
  const similar = similarStep(indexing);
  const last = card(
    parent ? "Train" : "Name and train",
    !parent && h("div.short", field("Name", name, "What callers will ask for.")),
    similar.element,
    h("div.short", schemaFields(only(properties, [promote]), draft.settings)),
    rules,
    section("Job settings", others),
    outlook,
    faults,
    h("div.actions", h("button.primary", "Start training")),
  );
  fill(form, columns, method, last);

  const data = dataStep(view, { api, draft, uploaded, preview, update, page });
  if (parent) data.element.append(freshField(draft));
  const lastError = earlier && !preview.fileProblem && whatWentWrong(earlier);
  page.oninput = () => {
    draft.save();
    if (lastError) lastError.remove();
    if (!preview.isCurrent) outlook.querySelector(".notice")?.remove();
  };
  page.onchange = () => {
    if (signal.aborted) return; // a field that is left with the page must not write to the next one's address
    draft.save();
    similar.show();
    drawOutlook();
    update().catch(data.fail);
  };
  draw();
  if (!preview.isCurrent && !preview.fileProblem) update().catch(data.fail);
  return [top, fill(page, lastError, data.element, form)];
}

/** Why a job is set up again, which highlights the fields that would put it right. */
function whatWentWrong({ error, refused, reason, version }) {
  if (error) return notice("bad", h("strong", "The last job failed. "), message(error));
  return refused && notice("warning", h("strong", `The gate refused version ${version}. `), message(reason));
}

/** The data set, under the name that it was opened by. The same file may since have come under another. */
async function describeUpload({ query: { dataset: id, file: file_name }, signal }) {
  const uploaded = await get(path("datasets", id), signal);
  return !file_name || file_name === uploaded.file_name ? uploaded : readAgain({ id, file_name }, {}, signal);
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
    return (
      "The new version starts over, with other codes and cluster numbers, so expect the gate to keep " +
      `version ${parent.version} in service.`
    );
  return `The new version will be served in place of version ${parent.version} if it passes the gate.`;
}

function freshField(draft) {
  const toggle = (fresh) => Object.assign(draft, { fresh, columns: [], options: {} });
  const hint = "Inherit no settings or columns. Callers then see other codes and cluster numbers.";
  return optionField("fresh", checkbox(draft.fresh, toggle), hint);
}

/** A link to the data set that `model` was trained on, if a job trained it and has not been pruned. */
async function sameData(model, { query: { index }, signal }) {
  const job = model?.job && (await get(path("jobs", model.job), signal).catch(() => null));
  if (!job) return null;
  // It is the same file, so the settings that describe that file still hold.
  const reading = JSON.stringify(Draft.fileSettings(job.settings));
  const href = link("train", {
    model: model.name,
    dataset: job.dataset,
    file: job.file_name,
    reading,
    index,
  });
  return h("p", h("a", { href }, `Or use the data of version ${model.version} again`));
}

function unusedName(file, names) {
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
