// What the operations key can do: call a model whose name it knows.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { field } from "../fields.js";
import { tryTab } from "../try/tab.js";
import { card, heading } from "../widgets.js";

export async function operatorPage(view) {
  const reference = view.parts[1];
  const summary = [
    "The operations key only calls models. To list, train or inspect them, ",
    h("a", { href: link("key") }, "use the admin key"),
    ".",
  ];
  if (reference) return [heading(reference, summary), await tryTab(view, reference)];

  const name = h("input", { required: true, autofocus: true, autocapitalize: "off" });
  const open = (event) => {
    event.preventDefault();
    go(link("models", name.value.trim(), "try"));
  };
  const form = h(
    "form.stack",
    { onsubmit: open },
    field("Model", name, "NAME, or NAME@VERSION."),
    h("div.actions", h("button.primary", "Open")),
  );
  return h("div.narrow.stack", heading("Call a model", summary), card(null, form));
}
