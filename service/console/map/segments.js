// A model's segments (clusters): each one's name, share, traits and label rates.

import { h } from "../dom.js";
import { number, percent, segmentName } from "../format.js";
import { card, meter } from "../widgets.js";
import { swatch } from "./colourings.js";

const MOST_CLASSES = 4;

/** `groups` are the map's for the segments. `onSelect(cluster, event)` selects one's rows. */
export function segmentsCard(segments, groups, noun, onSelect) {
  const segment = ({ cluster, name, share, traits, labels }) =>
    h(
      "li.segment",
      h("h3", swatch(groups.find((group) => group.cluster === cluster)), segmentName({ cluster, name })),
      h("p", meter(share), percent(share)),
      h(
        "ul.traits",
        traits.map(({ text }) => h("li", text)),
      ),
      Object.entries(labels).map(([label, rate]) => h("p", h("strong", label), `: ${rateText(rate)}`)),
      h(
        "button.slight",
        {
          type: "button",
          "aria-label": `Select segment ${cluster}`,
          onclick: (event) => onSelect(cluster, event),
        },
        `Select its ${noun}s`,
      ),
    );
  return card(
    "Segments",
    h(
      "p.quiet",
      `The groups that the model found, each with its share of the ${noun}s and what sets it apart.`,
    ),
    h("ul.segments", segments.map(segment)),
  );
}

/** A numeric label's mean, or the shares of a label's commonest classes. */
function rateText(rate) {
  if (typeof rate === "number") return `a mean of ${number(rate)}`;
  const classes = Object.entries(rate).filter(([, share]) => share > 0);
  const commonest = classes.sort(([, one], [, other]) => other - one).slice(0, MOST_CLASSES);
  return commonest.map(([name, share]) => `${name} (${percent(share)})`).join(", ") || "only rare values";
}
