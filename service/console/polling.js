// A list that polls the service while something in it is unfinished.

import { fill } from "./dom.js";
import { get, isTransient, pause } from "./service.js";
import { failure } from "./widgets.js";

/** Fills `list` with `draw(reply)`, and again with each new reply of `route` while `isUnfinished(reply)`. */
export function poll(list, first, { route, draw, isUnfinished, signal }) {
  function show(reply) {
    const focused = list.querySelector("a:focus")?.href;
    fill(list, draw(reply));
    [...list.querySelectorAll("a")].find(({ href }) => href === focused)?.focus({ preventScroll: true });
    if (isUnfinished(reply)) refreshSoon();
  }

  function refreshSoon() {
    pause(signal)
      .then(() => get(route, signal))
      .then(show)
      .catch((error) => (isTransient(error) ? refreshSoon() : list.prepend(failure(error))));
  }

  show(first);
  return list;
}
