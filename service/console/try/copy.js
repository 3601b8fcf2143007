// The card that gives the page's call as curl or Python.

import { asCurl, asPython } from "../calls.js";
import { snippet } from "../code.js";
import { fill, h } from "../dom.js";
import { FORMATS } from "../download.js";
import { field } from "../fields.js";
import { card, select } from "../widgets.js";
import { requestOf, savedCall, stemOf, suffixesFor } from "./call.js";

const PRINTED = "printed";

/** `current()` gives the `task` and its `call`, or throws if there is none yet. Call `update` when they change. */
export function copyCard(current, { kind, keyed }) {
  const keyVariable = keyed && "LATENTRY_API_KEY";
  const picker = h("div.short");
  let offered, chosen;

  /** The call for the chosen output, and that file's name. The choices are redrawn if the call has others. */
  function written() {
    const { task, call } = current();
    // Only typed rows have a reply that is short enough to print.
    const isShort = call.rows && task.operation !== "generate" && kind !== "image";
    const suffixes = suffixesFor(task, kind).map((suffix) => [suffix, `${stemOf(call, task)}.${suffix}`]);
    const outputs = new Map([...(isShort ? [[PRINTED, "Print it"]] : []), ...suffixes]);
    if (offered !== JSON.stringify([...outputs])) {
      offered = JSON.stringify([...outputs]);
      [chosen] = outputs.keys();
      const choose = (output) => {
        chosen = output;
        code.update();
      };
      fill(picker, field("Output", select([...outputs], chosen, choose)));
    }
    if (chosen === PRINTED) return { call };
    const headers = { Accept: FORMATS[chosen].accept };
    return { call: savedCall(call, chosen, kind), headers, output: outputs.get(chosen) };
  }

  const code = snippet({
    curl() {
      const { call, headers, output } = written();
      return asCurl({ ...requestOf(call), headers }, keyVariable, output);
    },
    Python() {
      const { call, output } = written();
      return asPython(call, keyVariable, output);
    },
  });
  const keyHint = keyVariable && h("p.hint", "Put either key in ", h("code", keyVariable), " first.");
  return {
    element: card("The same call in code", code.element, picker, keyHint),
    update: () => code.update(),
  };
}
