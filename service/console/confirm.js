// Asks before an action that erases something, or changes what callers get.

import { h, newId } from "./dom.js";

/**
 * Resolves to whether the user pressed the button named `verb`.
 * The other button has the focus, so the Enter that opened the dialog cannot also confirm it.
 */
export function confirmed({ question, details, verb }) {
  const [title, text] = [h("h2", { id: newId() }, question), h("div.stack", { id: newId() }, details)];
  // The second half of a double click may land on this button.
  const accept = (event) => event.detail < 2 && dialog.close("confirmed");
  const dismiss = () => dialog.close();
  const dialog = h(
    "dialog.confirmation",
    { role: "alertdialog", "aria-labelledby": title.id, "aria-describedby": text.id },
    title,
    text,
    h(
      "div.actions",
      h("button", { type: "button", autofocus: true, onclick: dismiss }, "Cancel"),
      h("button.danger", { type: "button", onclick: accept }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", dismiss);
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", dismiss);
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    }),
  );
}
