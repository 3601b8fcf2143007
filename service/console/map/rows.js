// The rows behind a map's points: one in a tooltip, or many in a table or a gallery.

import { fill, h } from "../dom.js";
import { cell, counted, segmentName, titled } from "../format.js";
import { grid, pager } from "../grid.js";
import { markedScore } from "../scores.js";
import { choices, facts } from "../widgets.js";

const TIP_FACTS = 12;
const GALLERY_IMAGES = 60;

/** `noun` is what a row is called. `mark(row)` shows a row on the map. */
export function rowViews(map, segments, noun, mark) {
  const { anomaly_scores: scores, clusters, images } = map;
  const identifies = ({ role }) => role === "place" || role === "id";
  const { true: identifiers = [], false: others = [] } = Object.groupBy(map.columns, identifies);
  const titleOf = ({ name, role }) => (role === "place" ? titled(name) : name);
  const textOf = ({ cells }, row) => cell(cells[row] || null);
  const named = (column, row) => `${titleOf(column)} ${textOf(column, row)}`;
  const nameOf = (row) => identifiers.map((column) => named(column, row)).join(", ") || `A held-out ${noun}`;
  const segmentOf = (row) => segmentName(segments[clusters[row]]);
  const scoreOf = (row) => (scores[row] === null ? cell(null) : markedScore(scores[row]));
  const picture = (row) =>
    h("img.picture", { src: `data:image/png;base64,${images[row]}`, alt: nameOf(row) });
  const marking = (row) => ({ onpointerenter: () => mark(row), onpointerleave: () => mark(null) });
  let layout = "gallery";

  /** `leading` is a column to show even if there is no room for them all. */
  function tooltip(row, leading) {
    const isCut = others.indexOf(leading) >= TIP_FACTS;
    const shown = [...(isCut ? [leading] : []), ...others].slice(0, TIP_FACTS);
    return [
      h("strong", nameOf(row)),
      images && picture(row),
      facts([
        ["Segment", segmentOf(row)],
        ["Anomaly score", scores && scoreOf(row)],
        ...shown.map((column) => [column.name, textOf(column, row)]),
      ]),
      others.length > shown.length &&
        h("p.quiet", `and ${counted(others.length - shown.length, "more column")}`),
    ];
  }

  function table(rows) {
    const own = (column) => ({
      title: titleOf(column),
      cell: (row) => textOf(column, row),
      value: (row) => (column.values ?? column.cells)[row],
      classes: column.values && column.role !== "place" && "number",
    });
    const score = scores && {
      title: "Anomaly score",
      cell: scoreOf,
      value: (row) => scores[row],
      classes: "number",
    };
    const segment = {
      title: "Segment",
      cell: (row) => h("span", { title: segmentOf(row) }, `${clusters[row]}`),
      value: (row) => clusters[row],
      classes: "number",
    };
    const image = images && { title: "Image", cell: picture };
    const columns = [image, ...identifiers.map(own), score, segment, ...others.map(own)].filter(Boolean);
    // The table scrolls within its card, and another page or order starts from the top.
    const onclick = ({ target }) =>
      target.closest("button") && element.querySelector(".grid").scroll({ top: 0 });
    const element = h("div", { onclick }, grid(columns, rows, { sort: score, noun, rowAttributes: marking }));
    return element;
  }

  function gallery(rows) {
    const line = (text) => h("span.clipped", { title: text }, text);
    const caption = (row) => [
      identifiers.map((column) => line(column.role === "id" ? textOf(column, row) : named(column, row))),
      others.slice(0, 1).map((label) => line(named(label, row))),
      scores && scoreOf(row),
    ];
    const figure = (row) => h("figure", marking(row), picture(row), h("figcaption", caption(row)));
    return pager(rows, (some) => h("div.gallery", some.map(figure)), { size: GALLERY_IMAGES, noun }).element;
  }

  function list(rows) {
    if (!images) return table(rows);
    const place = h("div");
    const show = (chosen) => fill(place, ((layout = chosen) === "table" ? table : gallery)(rows));
    const layouts = ["gallery", "table"].map((name) => [name, titled(name)]);
    return [h("div.toolbar", choices("Show as", layouts, layout, show)), show(layout)];
  }

  return { tooltip, list };
}
