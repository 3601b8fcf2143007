// What the user has entered for a model, so that leaving the page loses nothing.

import { root } from "../service.js";

const entered = new Map();
const storageKey = (name) => `latentry-try ${root} ${name}`;

/**
 * `typed` is text, and outlasts a reload in this tab's session storage. It is never put in the URL, which people
 * share. The chosen `file` and the last `answer` last until a reload.
 */
export function entriesFor(name) {
  if (!entered.has(name)) {
    const saved = JSON.parse(sessionStorage.getItem(storageKey(name)));
    entered.set(name, { typed: { options: {}, reading: {}, ...saved }, file: null, answer: null });
  }
  // An answer may be large, so only one is held.
  for (const [other, entries] of entered) if (other !== name) entries.answer = null;
  return entered.get(name);
}

/** Forgets what was entered for every model, as when the user leaves the tab to someone else. */
export function forgetEntries() {
  entered.clear();
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith(storageKey(""))) sessionStorage.removeItem(key);
}

addEventListener("pagehide", () => {
  for (const [name, { typed }] of entered) {
    sessionStorage.removeItem(storageKey(name));
    try {
      sessionStorage.setItem(storageKey(name), JSON.stringify({ ...typed, reading: {} }));
    } catch {
      // Pasted JSON can be larger than the storage.
    }
  }
});
