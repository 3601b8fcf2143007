// Runs one of a model's operations, and gives the same call as code.

import { path, remember } from "../address.js";
import { asCurl, asPython } from "../calls.js";
import { snippet } from "../code.js";
import { fill, h } from "../dom.js";
import { bodyProperties, checkbox, formErrors, field, schemaFields, typed, without } from "../fields.js";
import { titled } from "../format.js";
import { oneLine } from "../json.js";
import { ask, get } from "../service.js";
import { action, card, choices } from "../widgets.js";
import { inputs } from "./inputs.js";
import { results } from "./results.js";

const NOT_OPTIONS = ["model", "inputs", "codes", "keep", "skip", "given"];
const TABLE_OPTIONS = ["smooth", "gaps"];

/** Without the `model`'s description, which needs the admin key, every operation is offered. */
export async function tryTab({ query, access, signal }, asked, model) {
  // The served version goes by its name alone, so that a copied call follows later promotions.
  const reference = model ? model.name + (model.promoted ? "" : `@${model.version}`) : asked;
  const { paths } = await get("openapi.json", signal);
  const routes = new Map(
    Object.values(paths)
      .filter(({ post }) => post?.tags?.includes("operations"))
      .map(({ post }) => [post.operationId, post]),
  );
  const served = [...routes.keys()].filter((name) => model?.operations.includes(name) ?? true);
  const [about, settings, faults, form] = [h("p.quiet"), h("div.stack"), h("div"), h("form.stack")];
  const answer = h("div.stack", { role: "region", "aria-label": "Result", "aria-live": "polite" });
  const source = await inputs(reference, model, () => code.update(), signal);
  const placeholder = h("p.placeholder", "The answer appears here.");
  let operation, properties, values;

  const call = () => ({
    model: reference,
    operation,
    options: typed(properties, values),
    ...(source.element.hidden ? {} : source.read()),
  });

  function choose(name) {
    const route = routes.get(name);
    [operation, properties, values] = [
      name,
      optionsOf(route, model),
      name === "generate" ? { count: "8" } : {},
    ];
    const needsInputs = route.requestBody.required;
    source.element.hidden = !needsInputs;
    const like =
      !needsInputs &&
      field(
        "Like a given one",
        checkbox(false, (on) => (source.element.hidden = !on)),
      );
    fill(about, needsInputs ? `${route.summary}.` : "Make new rows, from nothing or like a given one.");
    fill(settings, like, schemaFields(properties, values));
    fill(answer, placeholder);
    showError(null);
  }

  const showError = formErrors(form, faults);
  choose(served.includes(query.operation) ? query.operation : served[0]);
  const keyVariable = access.keyed && "LATENTRY_API_KEY";
  const code = snippet({
    curl: () => asCurl(requestOf(call()), keyVariable),
    Python: () => asPython(call(), keyVariable),
  });
  form.oninput = form.onchange = () => code.update();
  form.onsubmit = action(showError, async () => {
    fill(answer, placeholder);
    const sent = call();
    const reply = await ask({ ...requestOf(sent), signal });
    if (sent.operation !== operation) return;
    fill(
      answer,
      h("p.hint", `Answered by ${reply.model}@${reply.version}`),
      results(sent, reply, model?.schema),
    );
    answer.firstChild.scrollIntoView({ block: "nearest" });
  });

  const picker = choices(
    "Operation",
    served.map((name) => [name, titled(name)]),
    operation,
    (name) => {
      choose(name);
      code.update();
      remember({ operation: name });
    },
  );
  fill(form, source.element, settings, faults, h("div.actions", h("button.primary", "Run")));
  const keyHint = keyVariable && h("p.hint", "Put either key in ", h("code", keyVariable), " first.");
  return [
    h("div.operations", picker, about),
    h("div.pair", card(null, form), card("Result", answer)),
    card("The same call in code", code.element, keyHint),
  ];
}

function optionsOf(route, model) {
  const unused = model && model.schema.kind !== "table" ? TABLE_OPTIONS : [];
  const { condition, ...others } = without(bodyProperties(route), [...NOT_OPTIONS, ...unused]);
  if (!condition || model?.condition === null) return others;
  if (!model) return { ...others, condition };
  return {
    ...others,
    condition: {
      enum: model.condition.values.map(String),
      description: `The ${model.condition.column} to draw from.`,
    },
  };
}

function requestOf({ model, operation, options, rows, file }) {
  return {
    method: "POST",
    path: path(operation, { model, ...options }),
    file,
    json: rows && oneLine({ inputs: rows }),
  };
}
