// The list of jobs, which is refreshed while any is unfinished.

import { link, path } from "../address.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { explained, gateReason, statusBadge } from "../outcomes.js";
import { poll } from "../polling.js";
import { get } from "../service.js";
import { card, empty, heading, message, table } from "../widgets.js";
import { timeTaken } from "./job.js";

const PAGE = 25;
const COLUMNS = [
  ["Model", named],
  ["Outcome", outcome],
  ["Took", timeTaken, "number wide"],
  ["Submitted", ({ created }) => moment(created), "quiet wide"],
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

function named({ id, model, version, created }) {
  return [
    h("a.name", { href: link("jobs", id) }, model),
    version && h("p.hint", `Version ${version}`),
    h("p.hint.phone", moment(created)),
  ];
}

/** The job's own page has a long reason whole. */
function outcome(job) {
  const reason = job.error ? message(job.error) : job.refused && gateReason(job.reason);
  return explained(statusBadge(job), reason && h("span.clamped", reason));
}
