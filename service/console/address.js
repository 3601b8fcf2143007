// Routing. The whole route is in the URL's fragment, so a reload or a shared link opens the same view.

/** `path("models", "a@2", {b: [1, 2]})` is "models/a@2?b=1&b=2". Empty parts and values are left out. */
export function path(...parts) {
  const query = parts.at(-1)?.constructor === Object ? parts.pop() : {};
  const given = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value !== null && value !== undefined && value !== "");
  const segments = parts.filter(Boolean).map((part) => encodeURIComponent(part).replace("%40", "@"));
  return segments.join("/") + (given.length ? `?${new URLSearchParams(given)}` : "");
}

export const link = (...parts) => `#/${path(...parts)}`;

export function here() {
  const [, route, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const parts = route.split("/").filter(Boolean).map(decodeURIComponent);
  return { parts, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Opens a view, or redraws the current one. */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** Saves a choice in the URL without leaving the view. */
export function remember(changes) {
  const { parts, query } = here();
  history.replaceState(null, "", link(...parts, { ...query, ...changes }));
}
