// The list of jobs, which keeps itself fresh while any is unfinished.

import { link, path } from "../address.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import { get, mayPass, pause } from "../service.js";
import { card, empty, failure, heading, table } from "../widgets.js";
import { statusBadge, timeTaken } from "./job.js";

const PAGE = 25;
const COLUMNS = [
  ["Model", ({ id, model }) => h("a.name", { href: link("jobs", id) }, model)],
  ["Status", statusBadge],
  ["Outcome", outcome, "wide"],
  ["Took", timeTaken, "number wide"],
  ["Submitted", ({ created }) => moment(created), "quiet"],
];

export async function jobsPage({ query, signal }) {
  const list = h("div.stack");

  async function refresh() {
    const { jobs, next } = await get(path("jobs", { limit: PAGE, before: query.before }), signal);
    const focused = list.querySelector("a:focus")?.href;
    const start = h("a.button.primary", { href: link("train") }, "Train a model");
    fill(
      list,
      card(
        null,
        jobs.length
          ? table(COLUMNS, jobs)
          : empty("No jobs yet", "Each training run that you start appears here.", start),
      ),
      next && h("div.actions", h("a.button", { href: link("jobs", { before: next }) }, "Older jobs")),
    );
    [...list.querySelectorAll("a")].find(({ href }) => href === focused)?.focus({ preventScroll: true });
    if (jobs.some(({ finished }) => !finished)) refreshSoon();
  }

  function refreshSoon() {
    pause(signal)
      .then(refresh)
      .catch((error) => (mayPass(error) ? refreshSoon() : list.prepend(failure(error))));
  }

  await refresh();
  return [heading("Jobs"), list];
}

function outcome({ version, promoted, error }) {
  return version
    ? `Version ${version}, ${promoted ? "promoted" : "not promoted"}`
    : error && h("span.clipped", error);
}
