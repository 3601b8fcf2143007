// Every route of openapi.json, with a form that sends it.

import { path } from "../address.js";
import { asCurl } from "../calls.js";
import { codeBlock, snippet } from "../code.js";
import { fill, h } from "../dom.js";
import { bodyProperties, field, textInput } from "../fields.js";
import { bytes, titled } from "../format.js";
import { prettyJson } from "../json.js";
import { exchange, get, root } from "../service.js";
import { action, badge, card, folded, heading, select, table } from "../widgets.js";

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
  const body = bodyInput(route.requestBody?.content);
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
  const onsubmit = action(reply, async () =>
    fill(reply, await described(await exchange({ ...request(), signal }))),
  );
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

function bodyInput(content) {
  if (!content) return { read: () => ({}) };
  if (!content["application/json"]) {
    const input = h("input", { type: "file", required: true });
    return { element: field("Body", input), read: () => ({ file: input.files[0] ?? new File([], "FILE") }) };
  }
  const { examples = {}, schema } = content["application/json"];
  const own = Object.entries(schema.properties ?? {}).flatMap(([name, { examples }]) =>
    examples ? [[name, examples[0]]] : [],
  );
  const text = (name) => prettyJson(examples[name]?.value ?? Object.fromEntries(own));
  const names = Object.keys(examples);
  const area = h("textarea.code", { rows: 8, spellcheck: "false", value: text(names[0]) });
  const options = names.map((name) => [name, examples[name].summary ?? name]);
  const picker =
    names.length > 1 &&
    h(
      "div.fields",
      field(
        "Example",
        select(options, names[0], (name) => (area.value = text(name))),
      ),
    );
  return { element: [picker, field("Body", area)], read: () => ({ json: area.value }) };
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
