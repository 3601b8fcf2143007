// The choice of an index, in which `similar` finds rows, and of the column that identifies them.

import { fill, h } from "../dom.js";
import { checkbox, optionField } from "../fields.js";
import { select } from "../widgets.js";

const ABOUT =
  "Look up the rows most like a given one. The model then stores an index of every row's id and code, " +
  "which its callers can search.";
const DROPPED = "The new version will have no index, and will not find rows that were added to the old one.";
// Personal identifiers, such as e-mail addresses, are not chosen for the user.
const SERIAL = /^an identifier(, by its name and|: nearly every row|: it numbers|: long codes)/;

/** Turns the index on or off. `earlier` is the index of the version that is retrained, if it has one. */
export function chooseIndex(on, { draft, preview, earlier }) {
  Object.assign(draft, { index: on && !earlier, no_index: !on && Boolean(earlier) });
  const serial = draft.index && idChoices(preview).find(({ reason }) => SERIAL.test(reason));
  draft.chooseId(serial ? serial.name : "");
}

/** Its `show` brings it up to date with the draft and the preview. */
export function similarStep(form) {
  const { draft, preview, earlier } = form;
  const isOn = () => draft.index || (Boolean(earlier) && !draft.no_index);
  const box = checkbox(isOn(), (on) => chooseIndex(on, form));
  const id = select([], "", (name) => draft.chooseId(name));
  const ids = h("div.short", optionField("id", id, "Names each row that is found. It is not an input."));
  const dropped = h("p.hint", DROPPED);

  function show() {
    const names = [...new Set([...idChoices(preview).map(({ name }) => name), draft.id])].filter(Boolean);
    const none = earlier?.id ? `${earlier.id}, as before` : "None: number the rows from 0";
    const values = ["", ...names];
    if (values.join() !== [...id.options].map(({ value }) => value).join())
      fill(
        id,
        values.map((value) => h("option", { value }, value || none)),
      );
    id.value = draft.id;
    ids.hidden = !isOn() || !names.length;
    dropped.hidden = !draft.no_index;
  }

  return { element: h("div.stack", optionField("index", box, ABOUT), dropped, ids), show };
}

/** The columns that could hold ids, each with the `reason` why it is left out, if it is. */
function idChoices({ plan, dataset: { schema, columns, labels } }) {
  if (plan?.columns_of)
    return plan.columns
      .filter(({ in_file, use }) => in_file && use !== "input")
      .map(({ in_file, reason }) => ({ name: in_file, reason }));
  if (schema?.kind !== "table") return [];
  const reasons = new Map(schema.left_out.map(({ name, reason }) => [name, reason]));
  return (columns ?? labels).map((name) => ({ name, reason: reasons.get(name) })); // an .npz has only arrays
}
