// Does one of the things that a model is for, and gives the same call as code.

import { link, path, remember } from "../address.js";
import { fill, h } from "../dom.js";
import { bodyProperties, formErrors, only } from "../fields.js";
import { NOUNS } from "../format.js";
import { get } from "../service.js";
import { action, card, choices, empty } from "../widgets.js";
import { answerTo } from "./answer.js";
import { copyCard } from "./copy.js";
import { entriesFor } from "./entries.js";
import { inputs } from "./inputs.js";
import { taskOptions } from "./options.js";
import { results } from "./results.js";
import { tasksFor } from "./tasks.js";

/** `model` is the version's description, which needs the admin key. */
export async function tryTab(view, asked, model) {
  const subject = await subjectOf(view, asked, model);
  const entries = entriesFor(asked.split("@")[0]);
  const tasks = tasksFor(subject);
  const [about, settings, faults, form] = [h("p.quiet"), h("div.stack"), h("div"), h("form.stack")];
  const result = h("div.stack", { role: "region", "aria-label": "Result", "aria-live": "polite" });
  const showError = formErrors(form, faults);
  const source = await inputs(subject, entries, changed);
  let task, options, running;

  function call() {
    const { reading, ...given } = options.needsInputs() ? source.read() : {};
    return {
      model: subject.reference,
      operation: task.operation,
      options: { ...options.read(), ...reading },
      ...given,
    };
  }

  function choose(name) {
    task = tasks.find((own) => own.name === name) ?? tasks[0];
    entries.typed.task = task.name;
    options = taskOptions(task, subject, entries.typed);
    fill(about, task.about);
    fill(settings, options.element);
    // A draw's options come first, as they say whether it takes inputs.
    const parts = task.operation === "generate" ? [settings, source.element] : [source.element, settings];
    fill(form, parts, faults, h("div.actions", h("button.primary", "Run")));
  }

  function show(answer) {
    entries.answer = answer && { answer, task: task.name, of: subject.identity };
    const isServed = subject.operations.includes(task.operation);
    [work.hidden, unindexed.hidden] = [!isServed, isServed];
    source.element.hidden = !options.needsInputs();
    fill(result, answer ? results(answer, task, subject) : h("p.placeholder", "The answer appears here."));
    copy.update();
  }

  /** A result or an error is about what the form held, so it goes when that changes. */
  function changed() {
    running?.abort();
    showError(null);
    show(null);
  }

  const last = entries.answer;
  choose(view.query.task ?? entries.typed.task);
  // A draw's call has its seed once it has run.
  const copy = copyCard(() => ({ task, call: entries.answer?.answer.call ?? call() }), subject);
  const work = h("div.stack", h("div.work", card(null, form), card("Result", result)), copy.element);
  const unindexed = card(null, indexOffer(subject));
  show(last?.task === task.name && last.of === subject.identity ? last.answer : null);

  form.oninput = changed;
  form.onsubmit = action(showError, async () => {
    show(null);
    running = new AbortController();
    const signal = AbortSignal.any([view.signal, running.signal]);
    const answer = await answerTo(call(), subject, signal);
    signal.throwIfAborted();
    show(answer);
    result.parentElement.scrollIntoView({ block: "nearest" });
  });

  const titles = tasks.map(({ name, title }) => [name, title]);
  const picker = choices("Task", titles, task.name, (name) => {
    choose(name);
    changed();
    remember({ task: name });
  });
  return [h("div.tasks", picker, about), work, unindexed];
}

/** What the tab's parts need to know of the model. The layout is all that the operations key can learn. */
async function subjectOf({ access, signal }, asked, model) {
  // The served version goes by its name alone, so that a copied call follows later promotions.
  const reference = model ? model.name + (model.promoted ? "" : `@${model.version}`) : asked;
  const routes = ["openapi.json", path("layout", { model: reference })];
  const [api, layout] = await Promise.all(routes.map((route) => get(route, signal)));
  return {
    reference,
    model,
    identity: `${reference} ${layout.version} ${model?.created}`,
    kind: layout.data,
    columns: layout.columns,
    operations: model?.operations ?? layout.operations,
    maxBytes: layout.max_body_bytes,
    readingOptions: readingOptions(api),
    api,
    keyed: access.keyed,
    signal,
  };
}

/** Those of training's options for reading a file that an operation takes too. */
function readingOptions({ paths }) {
  const properties = bodyProperties(paths["/datasets/{id}/preview"].post);
  const taken = paths["/encode"].post.parameters.map(({ name }) => name);
  return only(
    properties,
    taken.filter((name) => name in properties),
  );
}

function indexOffer({ reference, kind }) {
  const href = link("train", { model: reference.split("@")[0], index: 1 });
  const text = `To find similar ${NOUNS[kind]}s, a model keeps the id and the code of each one that it was trained on. It does so only if you ask.`;
  return empty("This version has no index", text, h("a.button.primary", { href }, "Retrain with an index"));
}
