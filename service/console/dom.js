// Builds elements. A string becomes a text node, and nothing in the console parses markup.

/** `h("a.button", {href}, "Open")`. The attributes may be left out; `onclick` and the like are listeners. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  fill(element, children);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value" || name === "checked") element[name] = value ?? "";
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const entry of Object.entries(attributes)) element.setAttribute(...entry);
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened, and null and false are skipped. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity).filter(isGiven)) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Moves the focus here when the focused element has gone, for the keyboard and screen readers. */
export function focusOn(element, options) {
  element.tabIndex = -1;
  element.focus(options);
}

let ids = 0;
export const newId = () => `element-${++ids}`;

const isGiven = (value) => value !== null && value !== undefined && value !== false;
