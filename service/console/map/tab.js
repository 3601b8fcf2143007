// A version's map: its rows as points to hover over and select, the rows that are selected, and its segments.

import { path, remember } from "../address.js";
import { fill, focusOn, h, newId } from "../dom.js";
import { downloads } from "../download.js";
import { counted, NOUNS, segmentName, titled } from "../format.js";
import { get } from "../service.js";
import { card, choices, failure, loading } from "../widgets.js";
import { colourings, swatch } from "./colourings.js";
import { plot } from "./plot.js";
import { rowViews } from "./rows.js";
import { segmentsCard } from "./segments.js";

const TOOLS = ["lasso", "box"].map((name) => [name, titled(name)]);
const HELP = "Hover over a dot, click it, or drag around some. Shift adds, and Escape clears.";

export function mapTab(view, _reference, { name, version, schema }) {
  const place = h("div.stack", loading("Laying out the map…"));
  Promise.all(["map", "clusters"].map((part) => get(path("models", `${name}@${version}`, part), view.signal)))
    .then(([map, { clusters }]) => fill(place, explorer(view, map, clusters, NOUNS[schema.kind])))
    .catch((error) => fill(place, failure(error)));
  return place;
}

/** A row is its index in the map's lists. */
function explorer({ query, signal }, map, segments, noun) {
  const all = [...map.rows.keys()];
  const ways = colourings(map, segments);
  let [colouring, groups, entries, selected, tool] = [null, [], [], new Set(), "lasso"];

  const canvas = plot(map.points, {
    label: `A map of ${counted(all.length, noun)}. The legend selects them, and they are listed below.`,
    describe: (row) => views.tooltip(row, colouring.column),
    tool: () => tool,
    onSelect: select,
  });
  const views = rowViews(map, segments, noun, canvas.mark);
  const legend = h("div.legend", { role: "group", "aria-label": "Legend" });
  const [count, listing] = [h("span", { role: "status" }), h("div.stack")];
  const title = h("h2", count);
  const clear = h("button.slight", { type: "button", onclick: () => select([]) }, "Clear");
  const isSelected = ({ rows }) => rows.length > 0 && rows.every((row) => selected.has(row));

  function colourBy(key) {
    colouring = ways.find((way) => way.key === key) ?? ways[0];
    groups = colouring.groups();
    entries = groups.map((group) => legendEntry(group, (event) => toggle(group, event.shiftKey)));
    fill(legend, entries);
    paint();
  }

  function paint() {
    canvas.show(groups, selected);
    groups.forEach((group, at) => (entries[at].ariaPressed = isSelected(group)));
  }

  /** A second press of an entry takes its rows out again. */
  function toggle(group, isAdded) {
    const own = new Set(group.rows);
    if (!isSelected(group) || !(isAdded || selected.size === own.size)) select(group.rows, isAdded);
    else select([...selected].filter((row) => !own.has(row)));
  }

  function select(rows, isAdded = false) {
    selected = new Set([...(isAdded ? selected : []), ...rows]);
    paint();
    fill(
      count,
      selected.size
        ? `${counted(selected.size, noun)} selected`
        : `All ${counted(all.length, noun)} on the map`,
    );
    const focused = document.activeElement;
    if (focused === clear || listing.contains(focused)) focusOn(title, { preventScroll: true });
    clear.hidden = !selected.size;
    fill(listing, views.list(listed()));
  }

  /** The selected rows or else all of them, oddest first. */
  function listed() {
    const score = (row) => map.anomaly_scores?.[row] ?? 0;
    return (selected.size ? [...selected] : all).toSorted((one, other) => score(other) - score(one));
  }

  function selectSegment(cluster, { shiftKey }) {
    const rows = all.filter((row) => map.clusters[row] === cluster);
    select(rows, shiftKey);
    focusOn(title);
  }

  const request = () => ({
    method: "POST",
    path: path("models", `${map.model}@${map.version}`, "map", "rows"),
    json: JSON.stringify({ rows: listed().map((row) => map.rows[row]) }),
    signal,
  });
  const saving = downloads(request, `${map.model}-${map.version}-selection`, [
    ...(map.images ? ["zip"] : []),
    "xlsx",
    "csv",
  ]);

  const onEscape = () => (selected.size ? select([]) : paint()); // either ends a drag
  addEventListener("keydown", ({ key }) => key === "Escape" && onEscape(), { signal });
  colourBy(query.colour);
  select([]);
  const menu = colourMenu(ways, colouring, (key) => {
    colourBy(key);
    remember({ colour: key });
  });
  const tools = choices("Select with", TOOLS, tool, (chosen) => (tool = chosen));
  const nearness = `${titled(noun)}s that the model finds alike get like codes.`;
  return [
    card(
      null,
      h("div.toolbar", menu, h("p.hint", HELP), tools),
      h("div.map", canvas.element, legend),
      h("p.hint", `${coverage(map, noun)} ${nearness} ${map.caption}`),
    ),
    h(
      "section.card.selection",
      { "aria-label": "Selection" },
      h("div.toolbar", h("div.actions", title, clear), saving),
      listing,
    ),
    segmentsCard(segments, ways[0].groups(), noun, selectSegment),
  ];
}

function colourMenu(ways, current, onChange) {
  const id = newId();
  const option = ({ key, title }) => h("option", { value: key }, title);
  const families = [...Map.groupBy(ways, (way) => way.family)].map(([label, own]) =>
    h("optgroup", { label }, own.map(option)),
  );
  const menu = h("select", { id, value: current.key, onchange: () => onChange(menu.value) }, families);
  return h("div.actions.colour-by", h("label", { for: id }, "Colour by"), menu);
}

function legendEntry(group, onclick) {
  const name = group.cluster === undefined ? group.name : segmentName(group);
  const size = h("span.quiet", group.rows.length.toLocaleString("en"));
  return h(
    "button",
    { type: "button", disabled: !group.rows.length, onclick },
    swatch(group),
    h("span", name),
    size,
  );
}

/** How many of the file's rows the map shows. */
function coverage({ rows, sampled, total, held_out }, noun) {
  const whole = `${counted(total, noun)} ${held_out ? "that training held out" : "of the training file"}`;
  if (rows.length === total) return `The map shows all ${whole}.`;
  const oddest = rows.length > sampled ? `, and ${rows.length - sampled} more that are among the oddest` : "";
  return `The map shows a random ${sampled.toLocaleString("en")} of the ${whole}${oddest}.`;
}
