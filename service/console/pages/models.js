// The first page: the stored models, and where a new one starts.

import { link } from "../address.js";
import { h } from "../dom.js";
import { datasetDropzone } from "../dropzone.js";
import { moment } from "../format.js";
import { poll } from "../polling.js";
import { get } from "../service.js";
import { badge, card, heading, message, table } from "../widgets.js";

const STEPS = [
  ["Check the columns", "Their kinds are inferred, gaps are fine, and no labels are needed."],
  ["Train", "The default method suits most data, or choose another."],
  ["Look, then call", "Read the report, try a row, and copy the call into your code."],
];

// A name whose first training has not ended has only its `job` and that job's `status`.
const COLUMNS = [
  ["Name", ({ name, job }) => h("a.name", { href: job ? link("jobs", job) : link("models", name) }, name)],
  ["Status", statusCell],
  ["Method", ({ method }) => method],
  ["Data", ({ data }) => data, "wide"],
  ["Versions", ({ versions }) => versions?.length, "number wide"],
  ["Trained", ({ created }) => created && moment(created), "quiet wide"],
];

export async function modelsPage(view) {
  const listing = await get("models", view.signal);
  if (!listing.models.length && !listing.training.length) {
    const steps = h(
      "ol.steps",
      STEPS.map(([title, text]) => h("li", h("strong", title), h("p.quiet", text))),
    );
    const summary =
      "Give Latentry a table or images. It serves a model that embeds, clusters, scores anomalies, fills gaps and generates.";
    return h("div.welcome.stack", heading("Train your first model", summary), datasetDropzone(view), steps);
  }
  let wasTraining = false;
  const list = poll(h("div"), listing, {
    route: "models",
    draw: ({ models, training }) => table(COLUMNS, [...training, ...models]),
    isUnfinished({ training }) {
      // Refresh once more after a job's version appears, since it is promoted a moment later.
      const isUnfinished = wasTraining || training.length > 0;
      wasTraining = training.length > 0;
      return isUnfinished;
    },
    signal: view.signal,
  });
  return [heading("Models"), card(null, list), card("Train a new model", datasetDropzone(view))];
}

function statusCell({ error, job, status, promoted, version }) {
  if (job) return status === "queued" ? badge("plain", "Waiting to train") : badge("busy", "Training");
  if (error) return [badge("bad", "Broken"), h("p.hint", message(error))];
  return promoted ? badge("good", `Serving version ${version}`) : badge("plain", "Not served");
}
