// Every route of openapi.json, with a form that sends it.

import { path } from "../address.js";
import { asCurl } from "../calls.js";
import { codeBlock, snippet } from "../code.js";
import { confirmed } from "../confirm.js";
import { fill, h } from "../dom.js";
import { bodyProperties, field, textInput } from "../fields.js";
import { bytes, titled } from "../format.js";
import { prettyJson } from "../json.js";
import { exchange, get, root } from "../service.js";
import { action, badge, card, folded, heading, select, table } from "../widgets.js";

// For each route that erases something or changes what is served: a question, its consequence, and a verb.
// They are given the path's parameters and the body's fields.
const CONFIRMATIONS = {
  "DELETE /models/{name}": ({ name }) => [
    `Delete the model ${name}?`,
    "Every version is erased for good, its jobs are cancelled, and its callers get errors.",
    "Delete for good",
  ],
  "DELETE /datasets/{id}": ({ id }) => [
    `Delete the data set ${id}?`,
    "The uploaded file is erased for good.",
    "Delete for good",
  ],
  "DELETE /jobs/{id}": ({ id }) => [`Cancel the job ${id}?`, "It stops, and stores nothing.", "Stop the job"],
  "POST /models/{name}/promote": ({ name }, { version }) => [
    `Serve version ${version ?? "(none given)"} of ${name}?`,
    "Every caller gets it at once, even if the gate refused it.",
    "Promote",
  ],
  "POST /models/{name}/rollback": ({ name }) => [
    `Roll back ${name}?`,
    "Every caller gets the version that was served before, at once.",
    "Roll back",
  ],
  "POST /jobs": (_, { model, promote }) =>
    promote !== "never" && [
      `Train a version of ${model ?? "the model"}?`,
      "If it is promoted, it replaces the version that callers get now.",
      "Train",
    ],
};

export async function apiPage(view) {
  const api = await get("openapi.json", view.signal);
  const routes = Object.entries(api.paths).flatMap(([template, methods]) =>
    Object.entries(methods).map(([method, route]) => ({ ...route, template, method: method.toUpperCase() })),
  );
  const groups = [...Map.groupBy(routes, ({ tags }) => tags?.[0] ?? "other")];
  const summary = `Latentry ${api.info.version}. Open a route to read about it and send it.`;
  return [
    heading("API", summary, h("a.button", { href: `${root}openapi.json` }, "openapi.json")),
    groups.map(([tag, members]) =>
      card(
        titled(tag),
        h(
          "div",
          members.map((route) => entry(route, api, view)),
        ),
      ),
    ),
  ];
}

function entry(route, api, view) {
  const summary = h(
    "summary",
    h("span.verb", route.method),
    h("code", route.template),
    h("span.quiet", prose(route.summary)),
  );
  const details = h("details.route", summary);
  details.addEventListener(
    "toggle",
    () => details.append(h("div.stack", reference(route, api), sender(route, view))),
    { once: true },
  );
  return details;
}

/** The document's descriptions put code between backticks. */
const prose = (text = "") => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

function reference(route, api) {
  const success = Object.entries(route.responses).find(([status]) => status.startsWith("2"))?.[1];
  const reply = success?.content?.["application/json"]?.schema;
  const fields = (title, properties = {}) => {
    const columns = [
      ["Field", ([name]) => h("code", name)],
      ["Type", ([, schema]) => typeOf(schema), "quiet wide"],
      ["Meaning", ([, schema]) => prose(schema.description)],
    ];
    return Object.keys(properties).length > 0 && folded(title, table(columns, Object.entries(properties)));
  };
  return [
    route.description && h("p", prose(route.description)),
    fields("Fields of the body", bodyProperties(route)),
    fields("Fields of the reply", (reply?.$ref ? api.components.schemas[typeOf(reply)] : reply)?.properties),
  ];
}

function typeOf(schema) {
  return (
    schema.$ref?.split("/").at(-1) ?? (schema.anyOf?.map(typeOf) ?? schema.enum ?? [schema.type]).join(" | ")
  );
}

function sender(route, { access, signal }) {
  const given = { path: {}, query: {}, header: {} };
  const parameter = ({ name, in: place, required, description }) =>
    field(
      name,
      textInput("", (text) => (text ? (given[place][name] = text) : delete given[place][name]), { required }),
      prose(description),
    );
  const body = bodyInput(route.requestBody?.content, access.manage && signal);
  const request = () => {
    const filled = route.template
      .slice(1)
      .replace(/{(\w+)}/g, (_, name) => path(given.path[name] ?? name.toUpperCase()));
    return { method: route.method, path: filled + path(given.query), headers: given.header, ...body.read() };
  };
  const operates = ["operations", "layout"].includes(route.tags?.[0]) || route.template.startsWith("/v2");
  const call = snippet({
    curl: () => asCurl(request(), access.keyed && (operates ? "LATENTRY_API_KEY" : "LATENTRY_ADMIN_KEY")),
  });
  const reply = h("div.stack", { role: "status" });
  const onsubmit = action(reply, async () => {
    await body.settled?.(); // or the example could change after it was sent
    const sent = request();
    if (await maySend(route, given.path, sent.json))
      fill(reply, await described(await exchange({ ...sent, signal })));
  });
  const update = () => call.update();
  const inputs = [h("div.fields", (route.parameters ?? []).map(parameter)), body.element];
  return h(
    "form.stack",
    { onsubmit, oninput: update, onchange: update },
    inputs,
    h("div.actions", h("button.primary", "Send")),
    reply,
    call.element,
  );
}

function maySend({ method, template }, parameters, json) {
  const words = CONFIRMATIONS[`${method} ${template}`]?.(parameters, fieldsOf(json));
  if (!words) return true;
  const [question, consequence, verb] = words;
  return confirmed({ question, details: h("p", consequence), verb });
}

/** A body that is not JSON has none, and the service says what is wrong with it. */
function fieldsOf(json) {
  try {
    return JSON.parse(json) ?? {};
  } catch {
    return {};
  }
}

/** The document's rows are made of means, as any key may read it. The admin key may have a real row. */
async function withRealRow(body, signal) {
  if (!signal || !body.model || !body.inputs) return body;
  const { models } = await get("models", signal);
  const isStored = models.some(({ name, error }) => name === body.model && !error);
  const { example } = isStored ? await get(path("models", body.model, "example"), signal) : {};
  return example ? { ...body, inputs: [example] } : body;
}

/** `signal` is given only if the key may describe models. */
function bodyInput(content, signal) {
  if (!content) return { read: () => ({}) };
  if (!content["application/json"]) {
    const input = h("input", { type: "file", required: true });
    return { element: field("Body", input), read: () => ({ file: input.files[0] ?? new File([], "FILE") }) };
  }
  const { examples = {}, schema } = content["application/json"];
  const own = Object.entries(schema.properties ?? {}).flatMap(([name, { examples }]) =>
    examples ? [[name, examples[0]]] : [],
  );
  const names = Object.keys(examples);
  const area = h("textarea.code", { rows: 8, spellcheck: "false" });

  async function show(name) {
    const body = examples[name]?.value ?? Object.fromEntries(own);
    const shown = (area.value = prettyJson(body));
    const real = await withRealRow(body, signal).catch(() => body);
    if (area.value !== shown) return; // it was edited meanwhile
    area.value = prettyJson(real);
    area.dispatchEvent(new Event("input", { bubbles: true }));
  }

  let showing = show(names[0]);
  const options = names.map((name) => [name, examples[name].summary ?? name]);
  const menu = select(options, names[0], (name) => (showing = show(name)));
  const picker = names.length > 1 && h("div.fields", field("Example", menu));
  return {
    element: [picker, field("Body", area)],
    settled: () => showing,
    read: () => ({ json: area.value }),
  };
}

async function described(response) {
  const type = response.headers.get("Content-Type") ?? "";
  const body = await response.blob();
  const text = type.startsWith("application/json")
    ? prettyJson(JSON.parse(await body.text()))
    : type.startsWith("text/") && (await body.text());
  const status = badge(response.ok ? "good" : "bad", `${response.status} ${response.statusText}`.trim());
  return [
    h("div.actions", status, h("span.quiet", `${bytes(body.size)} of ${type}`)),
    text && codeBlock("The reply", text),
  ];
}
