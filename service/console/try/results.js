// An answer on the page, with the buttons that save all of it.

import { codeBlock } from "../code.js";
import { h } from "../dom.js";
import { downloads } from "../download.js";
import { counted } from "../format.js";
import { prettyJson } from "../json.js";
import { folded, message } from "../widgets.js";
import { requestOf, savedCall, stemOf, suffixesFor } from "./call.js";
import { headline, manyRows } from "./many.js";
import { oneRow } from "./one.js";

const MOST_JSON_ROWS = 100;
const FIRST_WARNINGS = 2;

export function results(answer, task, { model, signal }) {
  const { reply, pinned, positions, kind } = answer;
  const isOne = positions.length === 1 && task.operation !== "generate";
  const request = (suffix) => ({ ...requestOf(savedCall(pinned, suffix, kind)), signal });
  const buttons = downloads(request, stemOf(pinned, task), suffixesFor(task, kind));
  return [
    warnings(reply.warnings),
    isOne ? oneRow(answer) : [h("div.outcome", h("p", headline(answer)), buttons), manyRows(answer)],
    reply.ids && model?.index && h("p.hint", idsText(model.index, kind)),
    isOne && buttons,
    positions.length <= MOST_JSON_ROWS && replyJson(reply),
    h("p.hint", `Answered by ${pinned.model}`),
  ];
}

/** They stop nothing, so they highlight no field, and most of a long list is folded. */
function warnings(texts) {
  const lines = texts.map((text) => h("p", message(text)));
  const others = lines.length > FIRST_WARNINGS + 1 ? lines.splice(FIRST_WARNINGS) : [];
  const more = others.length > 0 && folded(counted(others.length, "more warning"), h("div.stack", others));
  return lines.length > 0 && h("div.notice.warning.advisory.stack", lines, more);
}

function idsText({ id }, kind) {
  if (id && kind === "table") return `The ids are those of the column ${id}.`;
  const numbers = "the rows' numbers in the training data, counted from 0";
  return `The ids are ${{ table: numbers, image: `the files' names, or else ${numbers}`, ratings: "the users'" }[kind]}.`;
}

function replyJson(reply) {
  const details = folded("The reply as JSON");
  const show = () => details.append(codeBlock("The reply", prettyJson(reply)));
  details.addEventListener("toggle", show, { once: true });
  return details;
}
