// A request as a curl command or as Python. The key appears only as its environment variable.

import { oneLine, scalarJson } from "./json.js";
import { root } from "./service.js";

const LONGEST_ARGUMENT = 30_000; // characters; Linux takes 128 KiB in one argument

/** `request` is what `exchange` takes. `output` is the name of a file to write the reply to. */
export function asCurl({ method, path, json, file, headers = {} }, keyVariable, output) {
  const piped = json?.length > LONGEST_ARGUMENT;
  const implied = json || file ? "POST" : "GET";
  const lines = [
    `curl ${method === implied ? "" : `-X ${method} `}${quoted(root + path)}`,
    keyVariable && `-H "Authorization: Bearer $${keyVariable}"`,
    ...Object.entries(headers).map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    (json || file) && `-H 'Content-Type: application/${file ? "octet-stream" : "json"}'`,
    json && `-d ${piped ? "@-" : quoted(json)}`,
    file && `--data-binary ${quoted(`@./${file.name}`)}`,
    output && `--fail-with-body -o ${quoted(`./${output}`)}`,
  ];
  return (piped ? `printf %s ${quoted(json)} |\n` : "") + lines.filter(Boolean).join(" \\\n  ");
}

/** A call has a `model`, an `operation` and `options`, and may have `rows` or a `file`. */
export function asPython({ model, operation, options, rows, file }, keyVariable, output) {
  const inputs = file ? literal(file.name) : rows && "rows";
  const settings = output?.endsWith(".csv") ? { ...options, bom: true } : options;
  const named = Object.entries(settings).map(([name, value]) => `${name}=${literal(value)}`);
  const given = operation === "generate" ? [...named, inputs && `inputs=${inputs}`] : [inputs, ...named];
  const list = (...parts) => parts.filter(Boolean).join(", ");
  const key = keyVariable ? `, key=os.environ["${keyVariable}"]` : "";
  return [
    ...(keyVariable ? ["import os", ""] : []),
    "from latentry.api import Client",
    "",
    `model = Client(${literal(root.slice(0, -1))}${key}).model(${literal(model)})`,
    ...(rows ? ["rows = [", ...rows.map((row) => `    ${literal(row)},`), "]"] : []),
    output
      ? `model.write(${list(literal(output), literal(operation), ...given)})`
      : `print(model.${operation}(${list(...given)}))`,
  ].join("\n");
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const PYTHON_WORDS = new Map([
  [null, "None"],
  [true, "True"],
  [false, "False"],
]);

// Python reads each escape that JSON.stringify writes.
const literal = (value) => oneLine(value, (plain) => PYTHON_WORDS.get(plain) ?? scalarJson(plain));
