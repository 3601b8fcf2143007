// The map's canvas: it draws the points, and finds those that a pointer is on or has drawn around.

import { fill, h, svg } from "../dom.js";

// In CSS pixels.
const MARGIN = 20;
const REACH = { mouse: 12, other: 24 }; // from a pointer to the point that it means
const LEAST_DRAG = 6;
const TIP_GAP = 14;

/**
 * `points` are [x, y] from 0 to 1, and a row is an index into them. `describe(row)` fills its tooltip,
 * `tool()` is "lasso" or "box", and `onSelect(rows, isAdded)` hears of a drag or a click.
 */
export function plot(points, { label, describe, tool, onSelect }) {
  const canvas = h("canvas", { role: "img", "aria-label": label });
  const [outline, ring, tip] = [svg("polygon", {}), h("div.ring"), h("div.tip", { role: "tooltip" })];
  const tags = h("div.tags", { "aria-hidden": "true" });
  const element = h("div.plot", h("div.frame", canvas, tags, svg("svg", {}, outline), ring), tip);
  let [groups, selected, places] = [[], new Set(), []];
  let trail = null; // where the pointer has been since it went down
  let described = null;

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    const along = (share, side) => MARGIN + share * (side - 2 * MARGIN);
    places = points.map(([x, y]) => [along(x, width), along(1 - y, height)]);
    [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    const context = canvas.getContext("2d");
    context.scale(canvas.width / width, canvas.height / height);
    drawDots(context, places, groups, selected, Math.sqrt((width * height) / points.length));
    const named = groups.filter(({ tag, rows }) => tag && rows.length >= Math.max(10, points.length / 100));
    const nameTag = ({ tag, rows }) => {
      const [x, y] = densest(rows.map((row) => places[row]));
      // Within the frame, and off the dot.
      const translate = `${(-100 * x) / width}% ${y < 2 * MARGIN ? 25 : -125}%`;
      return moveTo(h("span", { style: { translate } }, tag), [x, y]);
    };
    named.sort((one, other) => other.rows.length - one.rows.length);
    fill(tags, named.map(nameTag)); // so that a group is not identified by colour alone
    removeOverlapping([...tags.children]);
  }

  /** Puts a ring around a row's point, or around none. */
  function mark(row) {
    ring.hidden = row === null;
    if (row !== null) moveTo(ring, places[row]);
  }

  function pointAt(row) {
    mark(row);
    tip.hidden = row === null;
    if (row === null) return;
    if (row !== described) fill(tip, describe((described = row)));
    const [x, y] = places[row];
    const beside = (at, size, room) => (at + TIP_GAP + size <= room ? at + TIP_GAP : at - TIP_GAP - size);
    const left = beside(x, tip.offsetWidth, canvas.clientWidth);
    const level = Math.max(0, Math.min(y - TIP_GAP, canvas.clientHeight - tip.offsetHeight));
    moveTo(tip, left < 0 ? [0, y + TIP_GAP] : [left, level]); // a phone has no room at either side
  }

  function nearest({ offsetX, offsetY, pointerType }) {
    const distances = places.map(([x, y]) => Math.hypot(x - offsetX, y - offsetY));
    const least = Math.min(...distances);
    return least <= (REACH[pointerType] ?? REACH.other) ? distances.indexOf(least) : null;
  }

  /** The polygon that the drag has drawn, or null if it is still only a click. */
  function region() {
    const [[left, top], [right, bottom]] = [trail[0], trail.at(-1)];
    if (trail.every(([x, y]) => Math.hypot(x - left, y - top) < LEAST_DRAG)) return null;
    return tool() === "box" ? [trail[0], [right, top], trail.at(-1), [left, bottom]] : trail;
  }

  function cancel() {
    trail = null;
    outline.removeAttribute("points");
    pointAt(null);
  }

  canvas.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    trail = [[event.offsetX, event.offsetY]];
  };
  canvas.onpointermove = (event) => {
    if (!event.isPrimary) return;
    trail?.push([event.offsetX, event.offsetY]);
    const polygon = trail && region();
    if (polygon) outline.setAttribute("points", polygon.join(" "));
    pointAt(polygon ? null : nearest(event));
  };
  canvas.onpointerup = (event) => {
    if (!trail || !event.isPrimary) return;
    const polygon = region();
    const clicked = polygon ? null : nearest(event);
    const isChosen = (row) => (polygon ? isInside(places[row], polygon) : row === clicked);
    cancel();
    onSelect([...places.keys()].filter(isChosen), event.shiftKey);
    pointAt(clicked);
  };
  canvas.onpointercancel = cancel;
  // A finger leaves as it lifts, and its row should stay in view.
  canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && pointAt(null);

  function show(...state) {
    [groups, selected] = state;
    described = null;
    cancel();
    draw();
  }

  new ResizeObserver(() => show(groups, selected)).observe(canvas);
  return { element, show, mark };
}

/** `spacing` is the pixels between dots if they were evenly spread. Selected dots go over faded others. */
function drawDots(context, places, groups, selected, spacing) {
  const radius = Math.min(5.5, Math.max(2.25, spacing / 4));
  const dots = groups.flatMap((group) => group.rows.map((row) => ({ row, group, isOn: selected.has(row) })));
  // The rows are in random order, so no group hides another unless it has a layer.
  dots.sort((a, b) => a.isOn - b.isOn || (a.group.layer ?? 0) - (b.group.layer ?? 0) || a.row - b.row);
  context.strokeStyle = "#8b969c99"; // a rim that shows on both a light and a dark page
  context.lineWidth = 0.5;
  for (const { row, group, isOn } of dots) {
    const [x, y] = places[row];
    context.beginPath();
    if (group.sign === "●") context.arc(x, y, radius, 0, 2 * Math.PI);
    else for (const turn of [-1, 1, 3]) context.lineTo(...corner(x, y, 1.6 * radius, (turn * Math.PI) / 3));
    context.closePath();
    context.globalAlpha = isOn ? 1 : selected.size ? 0.15 : 0.85;
    context.fillStyle = group.colour;
    context.fill();
    context.stroke();
  }
}

const corner = (x, y, radius, angle) => [x + radius * Math.sin(angle), y + radius * Math.cos(angle)];

/** The place with the most others near it. A group's mean may lie between two of its parts. */
function densest(places) {
  const some = places.slice(0, 100);
  const nearness = ([x, y]) => some.reduce((sum, [u, v]) => sum + 1 / (30 + Math.hypot(x - u, y - v)), 0);
  const scores = some.map(nearness);
  return some[scores.indexOf(Math.max(...scores))];
}

/** Removes each element that would overlap an earlier one. */
function removeOverlapping(elements) {
  const taken = [];
  for (const element of elements) {
    const box = element.getBoundingClientRect();
    const overlaps = ({ left, right, top, bottom }) =>
      box.left < right && left < box.right && box.top < bottom && top < box.bottom;
    if (taken.some(overlaps)) element.remove();
    else taken.push(box);
  }
}

function moveTo(element, [x, y]) {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
  return element;
}

/** By the winding number, so that a lasso that overlaps its own start leaves no hole. */
function isInside([x, y], polygon) {
  let winding = 0;
  polygon.forEach(([toX, toY], at) => {
    const [fromX, fromY] = polygon.at(at - 1);
    const crosses = fromY <= y !== toY <= y && x < fromX + ((y - fromY) * (toX - fromX)) / (toY - fromY);
    if (crosses) winding += Math.sign(toY - fromY);
  });
  return winding !== 0;
}
