// Asks for a key. It is shown in place of any page that needs one, and that page opens once the key is given.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { field } from "../fields.js";
import { ask, storedKey, storeKey } from "../service.js";
import { forgetEntries } from "../try/entries.js";
import { action, card, heading, notice } from "../widgets.js";

export function keyPage({ parts, access }) {
  const faults = h("div");
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  const submit = action(faults, async () => {
    const key = input.value.trim();
    if (!(await ask({ path: "console/access", key })).operate)
      throw new Error("The service has no such key; check it and try again.");
    storeKey(key);
    go(parts[0] === "key" ? link() : undefined);
  });
  const forget = () => {
    storeKey(null);
    forgetEntries();
    go();
  };
  const hint = [
    "The admin key (",
    h("code", "LATENTRY_ADMIN_KEY"),
    ") opens everything. The operations key (",
    h("code", "LATENTRY_API_KEY"),
    ") only calls models. This tab keeps the key until you close it.",
  ];
  const buttons = h(
    "div.actions",
    h("button.primary", "Use this key"),
    storedKey() && h("button", { type: "button", onclick: forget }, "Forget the key"),
  );
  const form = h(
    "form.stack",
    { onsubmit: submit },
    keyStatus(access),
    field("Key", input, hint),
    faults,
    buttons,
  );
  return h(
    "div.narrow.stack",
    heading(access.operate ? "Change the key" : "This service needs a key"),
    card(null, form),
  );
}

function keyStatus({ operate, manage, refusal }) {
  if (manage) return notice("good", "You are using the admin key.");
  if (operate) return notice("warning", refusal);
  return storedKey() && notice("warning", "The service no longer accepts the key that this tab had.");
}
