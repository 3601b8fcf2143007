// JSON values: read exactly, walked, and written for people to read.

const isPlain = (value) => typeof value !== "object" || value === null;

export const isRecord = (value) => !isPlain(value) && !Array.isArray(value);

/** `JSON.parse`, but a whole number that a double would round, such as a long id, is a BigInt. */
export function parseJson(text) {
  const exactly = (_key, value, { source = "" } = {}) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  // A reviver makes parsing several times slower.
  return JSON.parse(text, /[[,:]\s*-?\d{16}/.test(text) ? exactly : undefined);
}

export const scalarJson = (value) => (typeof value === "bigint" ? String(value) : JSON.stringify(value));

/** The leaves of nested objects, each as [the keys that lead to it, its value]. */
export function leaves(value, keys = []) {
  if (!isRecord(value)) return [[keys, value]];
  return Object.entries(value).flatMap(([key, part]) => leaves(part, [...keys, key]));
}

/** JSON on one line, with a space after each comma and colon. `spell` writes each scalar. */
export function oneLine(value, spell = scalarJson) {
  return isPlain(value) ? spell(value) : enclosed(value, (part) => oneLine(part, spell), "", ", ", "");
}

/** JSON with a line for each field, but with a list of scalars on one line. */
export function prettyJson(value, indent = "\n") {
  if (isPlain(value) || (Array.isArray(value) && value.every(isPlain)) || !Object.keys(value).length)
    return oneLine(value);
  const inner = `${indent}  `;
  return enclosed(value, (part) => prettyJson(part, inner), inner, `,${inner}`, indent);
}

function enclosed(value, write, before, between, after) {
  const field = ([key, part]) => `${JSON.stringify(key)}: ${write(part)}`;
  const [open, parts, close] = isRecord(value)
    ? ["{", Object.entries(value).map(field), "}"]
    : ["[", value.map(write), "]"];
  return open + before + parts.join(between) + after + close;
}
