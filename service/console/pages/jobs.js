// The list of jobs, which is refreshed while any is unfinished.

import { link, path } from "../address.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { statusBadge } from "../outcomes.js";
import { poll } from "../polling.js";
import { get } from "../service.js";
import { card, empty, heading, table } from "../widgets.js";
import { timeTaken } from "./job.js";

const PAGE = 25;
const COLUMNS = [
  ["Model", ({ id, model }) => h("a.name", { href: link("jobs", id) }, model)],
  ["Status", statusBadge],
  ["Outcome", outcome, "wide"],
  ["Took", timeTaken, "number wide"],
  ["Submitted", ({ created }) => moment(created), "quiet"],
];

export async function jobsPage({ query, signal }) {
  const route = path("jobs", { limit: PAGE, before: query.before });
  const isUnfinished = ({ jobs }) => jobs.some(({ finished }) => !finished);
  const list = poll(h("div.stack"), await get(route, signal), { route, draw, isUnfinished, signal });
  return [heading("Jobs"), list];
}

function draw({ jobs, next }) {
  const start = h("a.button.primary", { href: link("train") }, "Train a model");
  const none = empty("No jobs yet", "Each training run that you start appears here.", start);
  return [
    card(null, jobs.length ? table(COLUMNS, jobs) : none),
    next && h("div.actions", h("a.button", { href: link("jobs", { before: next }) }, "Older jobs")),
  ];
}

function outcome({ version, promoted, error }) {
  return version
    ? `Version ${version}, ${promoted ? "promoted" : "not promoted"}`
    : error && h("span.clipped", error);
}
