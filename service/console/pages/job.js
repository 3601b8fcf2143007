// One job, followed live.

import { link, path } from "../address.js";
import { curve } from "../curve.js";
import { fill, focusOn, h } from "../dom.js";
import { duration, moment, number } from "../format.js";
import { statusBadge } from "../outcomes.js";
import { events, get, remove } from "../service.js";
import { action, card, failure, heading, message, notes, notice } from "../widgets.js";

const STAGES = {
  start: "Reading the data",
  fit: "Fitting",
  heads: "Preparing the operations",
  export: "Exporting and checking",
  index: "Indexing the rows",
  publish: "Storing the version",
};

export const timeTaken = ({ started, finished }) =>
  started && finished && duration((new Date(finished) - new Date(started)) / 1000);

export async function jobPage({ parts: [, id], signal }) {
  const first = await get(path("jobs", id), signal);
  const [faults, chart, remarks] = [h("div"), h("div"), h("div")];
  const statusLine = h("div.stack", { role: "status" });
  const bar = h("progress", { "aria-label": "Progress" });
  const cancel = h(
    "button",
    { onclick: action(faults, async () => show(await remove(path("jobs", id)))) },
    "Cancel the job",
  );
  let shownState, shownNotes;

  function show(job) {
    if (shownState === "finished") return; // a cancel's reply can overtake the stream
    const state = job.finished ? "finished" : `${job.status} ${job.stage} ${job.attempts}`;
    if (state !== shownState)
      fill(
        statusLine,
        h("div.actions", statusBadge(job), h("span.quiet", stageText(job))),
        job.finished && resultNotice(job),
      );
    shownState = state;
    bar.value = job.progress;
    fill(chart, lossCard(job));
    // Redraw them only when they change, or a selection in them would be lost twice a second.
    if (job.notes.join() !== shownNotes)
      fill(remarks, job.notes.length > 0 && card("Notes", notes(job.notes)));
    shownNotes = job.notes.join();
    if (job.finished) {
      if (document.activeElement === cancel) focusOn(statusLine);
      for (const part of [bar, cancel]) part.remove();
    }
  }

  async function follow() {
    for await (const job of events(path("jobs", id, "events"), signal)) {
      show(job);
      if (job.finished) return;
    }
  }

  const origin = first.file_name ? `From ${first.file_name}, submitted` : "Submitted";
  const page = [
    heading(`Training ${first.model}`, `${origin} ${moment(first.created)}`, cancel),
    faults,
    card(null, statusLine, bar),
    chart,
    remarks,
  ];
  show(first);
  if (!first.finished) follow().catch((error) => fill(faults, failure(error)));
  return page;
}

function stageText(job) {
  if (job.finished) return job.started && `after ${timeTaken(job)}`;
  if (job.status === "queued") return "Waiting for its turn";
  return (
    (STAGES[job.stage] ?? job.stage ?? STAGES.start) + (job.attempts > 1 ? `, attempt ${job.attempts}` : "")
  );
}

function resultNotice(job) {
  const { id, status, model, dataset, file_name: file, version, promoted, refused, reason, error } = job;
  const href = link("train", { model, dataset, file, job: id, new: (job.new && !version) || null });
  const again = h("a.button", { href }, "Set it up again");
  if (status !== "succeeded")
    return [error ? notice("bad", message(error)) : h("p", "Nothing was stored."), h("div.actions", again)];
  const open = (tab, text, style = "") =>
    h(`a.button${style}`, { href: link("models", `${model}@${version}`, tab) }, text);
  return [
    h(
      "p",
      h(
        "strong",
        `Version ${version} is stored${promoted ? " and was promoted" : ", but was not promoted"}. `,
      ),
      message(reason),
    ),
    h(
      "div.actions",
      open("report", "Open the report", ".primary"),
      open("try", "Try it"),
      !promoted && open("versions", "Compare and promote"),
      refused && again,
    ),
  ];
}

function lossCard({ curve: points, loss, finished }) {
  if (points.length < 2)
    return (
      !finished && card("Training loss", h("p.placeholder", "The curve appears once the fit is under way."))
    );
  return card(
    ["Training loss ", h("span.quiet", number(loss ?? points.at(-1)[1]))],
    curve(points, finished ? "End" : "Now"),
  );
}
