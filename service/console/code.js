// Code on the page: a reply to read, or a call to copy.

import { fill, h } from "./dom.js";
import { choices } from "./widgets.js";

const MOST_SHOWN = 50_000; // characters

export function codeBlock(title, text = "") {
  const shown = text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}\n… and more` : text;
  return h("pre", { tabindex: 0, role: "group", "aria-label": title }, shown);
}

/** `writers` gives each language's text, or throws if there is none yet. Call `update` when that changes. */
export function snippet(writers) {
  const languages = Object.keys(writers);
  let language = languages[0];
  const code = codeBlock("The call");
  const copyStatus = h("span.quiet", { role: "status" });
  const button = h("button", { type: "button", onclick: copy }, "Copy");

  function update(chosen = language) {
    language = chosen;
    fill(copyStatus);
    try {
      fill(code, writers[language]());
      button.disabled = false;
    } catch (error) {
      fill(code, h("span.quiet", error.message));
      button.disabled = true;
    }
  }

  async function copy() {
    try {
      await navigator.clipboard.writeText(code.textContent);
      fill(copyStatus, "Copied");
    } catch {
      // Browsers deny the clipboard to a page that came over plain HTTP from another machine.
      getSelection().selectAllChildren(code);
      fill(copyStatus, "Selected; now copy it");
    }
  }

  update();
  const picker =
    languages.length > 1
      ? choices(
          "Language",
          languages.map((name) => [name, name]),
          language,
          update,
        )
      : h("h3", language);
  return {
    update,
    element: h("div.stack", h("div.toolbar", picker, h("div.actions", copyStatus, button)), code),
  };
}
