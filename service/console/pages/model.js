// One model: its heading and its tabs. The URL has NAME for the promoted version, or NAME@VERSION.

import { link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import { mapTab } from "../map/tab.js";
import { get } from "../service.js";
import { tryTab } from "../try/tab.js";
import { badge, failure, heading, message, notice } from "../widgets.js";
import { driftTab } from "./drift.js";
import { overviewTab } from "./overview.js";
import { reportTab } from "./report.js";
import { versionsTab } from "./versions.js";

const TABS = [
  ["", "Overview", overviewTab],
  ["report", "Report", reportTab],
  ["map", "Map", mapTab],
  ["try", "Try it", tryTab],
  ["drift", "Drift", driftTab],
  ["versions", "Versions", versionsTab],
];

export async function modelPage(view) {
  const [, reference, wanted] = view.parts;
  const name = reference.split("@")[0];
  const [current, , tab] = TABS.find(([part]) => part === wanted) ?? TABS[0];
  const top = h("div.stack");

  /** The version that is shown, or null if it is damaged. Another can then still be promoted. */
  async function describe() {
    const retrain = h("a.button", { href: link("train", { model: name }) }, "Retrain");
    try {
      const model = await get(path("models", reference), view.signal);
      fill(top, heading(name, summary(model), retrain), model.error && notice("bad", message(model.error)));
      return model;
    } catch (error) {
      if (error.code !== "broken_bundle") throw error;
      fill(top, heading(name), failure(error));
      return null;
    }
  }

  const model = await describe();
  if (!model) return [top, await versionsTab({ ...view, onSwitch: describe }, reference)];
  const tabs = TABS.map(([part, title]) =>
    h("a", { href: link("models", reference, part), "aria-current": part === current && "page" }, title),
  );
  const content = await Promise.resolve(tab({ ...view, onSwitch: describe }, reference, model)).catch(
    failure,
  );
  return [top, h("nav.tabs", { "aria-label": "Model" }, tabs), content];
}

function summary({ version, promoted, method, created }) {
  const servedState = promoted
    ? badge("good", `Serving version ${version}`)
    : badge("plain", `Version ${version}, not served`);
  return [servedState, ` ${method}, trained ${moment(created)}`];
}
