// Draws the page that the URL names. A page is a function from a `view` to its elements.

import { go, here, link } from "./address.js";
import { fill, focusOn, h } from "./dom.js";
import { apiPage } from "./pages/api.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keyPage } from "./pages/key.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { operatorPage } from "./pages/operator.js";
import { trainPage } from "./train/page.js";
import { connection, Disconnected, get } from "./service.js";
import { failure, heading, notice } from "./widgets.js";

const main = document.querySelector("main");
let leave = null;
let awaitsService = false;

function pageAt([section = "models", name], { keyed, operate, manage, refusal }) {
  if (section === "api") return apiPage;
  if (!keyed && !manage) throw new Error(refusal);
  if (keyed && (section === "key" || !operate)) return keyPage;
  if (!manage) return section === "models" ? operatorPage : keyPage;
  if (section === "models") return name ? modelPage : modelsPage;
  if (section === "jobs") return name ? jobPage : jobsPage;
  if (section === "train") return trainPage;
  throw new Error("The console has no page at this address.");
}

async function draw() {
  const isFirst = !leave;
  leave?.abort();
  const { signal } = (leave = new AbortController());
  // The old page stays until the new one is ready, so that a quick change does not flicker.
  main.ariaBusy = "true";
  main.inert = true;
  awaitsService = false;
  let content;
  try {
    const { parts, query } = here();
    markSection(parts[0] ?? "models");
    const access = await get("console/access", signal);
    document.querySelector("#key").hidden = !access.keyed;
    content = await pageAt(parts, access)({ parts, query, access, signal });
  } catch (error) {
    content = failedPage(error);
    awaitsService = error instanceof Disconnected;
  }
  if (signal.aborted) return;
  fill(main, content);
  main.ariaBusy = null;
  main.inert = false;
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · Latentry`;
  scrollTo(0, 0);
  const wanted = main.querySelector("[autofocus]");
  if (wanted) wanted.focus();
  else if (!isFirst) focusOn(title, { preventScroll: true });
}

function failedPage(error) {
  const again = h("button", { onclick: () => go() }, "Try again");
  const title = error.code === "not_found" ? "Not found" : "This page cannot be shown";
  return [
    heading(title),
    failure(error),
    h("div.actions", again, h("a.button", { href: link() }, "All models")),
  ];
}

function markSection(section) {
  for (const item of document.querySelectorAll("[data-pages]")) {
    item.ariaCurrent = item.dataset.pages.split(" ").includes(section) ? "page" : null;
  }
}

const banner = document.querySelector("#connection");
connection.addEventListener("lost", () =>
  fill(banner, notice("warning", "The connection to the service is lost. Trying again…")),
);
connection.addEventListener("back", () => {
  fill(banner);
  if (awaitsService) draw();
});

// A file that misses the drop zone would otherwise replace the console.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

if (location.pathname.endsWith("/docs")) history.replaceState(null, "", `./${link("api")}`);
addEventListener("hashchange", draw);
draw();
