// A model's versions: promoting one, rolling back, and deleting them all.

import { go, link, path } from "../address.js";
import { confirmed } from "../confirm.js";
import { fill, focusOn, h } from "../dom.js";
import { field } from "../fields.js";
import { brief, moment } from "../format.js";
import { explained, standing } from "../outcomes.js";
import { get, post, remove } from "../service.js";
import { action, badge, card, folded, message, notice, table } from "../widgets.js";

const PAGE = 20;
const DOUBLE_CLICK_MILLISECONDS = 600;

export async function versionsTab({ query, signal, onSwitch }, reference, model) {
  const name = reference.split("@")[0];
  const listed = model ?? (await get("models", signal)).models.find((entry) => entry.name === name);
  const numbers = listed.versions.filter((version) => !(version >= query.before)).toReversed();
  const describe = (version) =>
    get(path("models", `${name}@${version}`), signal).catch((error) => ({ version, error: error.message }));
  const versions = await Promise.all(numbers.slice(0, PAGE).map(describe));
  const [list, outcome] = [h("div.versions"), h("div", { role: "status" })];

  // The version that this page shows as served. It is unknown if that version is damaged.
  const findServed = () =>
    get(path("models", name), signal).then(
      ({ promoted, version }) => (promoted ? version : undefined),
      () => undefined,
    );
  let served = versions.find(({ promoted }) => promoted)?.version ?? (await findServed());

  async function showServed(version) {
    served = version;
    for (const entry of versions) {
      entry.was_promoted ||= entry.promoted;
      entry.promoted = entry.version === served;
    }
    await onSwitch();
    fill(list, table(columns, versions));
  }

  function switching(route, fields, isWanted = () => true) {
    const change = action(outcome, async () => {
      if (!(await isWanted())) return;
      const { version } = await post(path("models", name, route), fields()).catch(async (error) => {
        if (error.code === "conflict") await showServed(await findServed());
        throw error;
      });
      await showServed(version);
      focusOn(fill(outcome, notice("good", `${name} now serves version ${version}.`)));
    });
    // The reply to a double click's first half may arrive before its second.
    return (event) => event.detail < 2 && change(event);
  }

  const rollBack = switching("rollback", () => ({ from_version: served }));
  const back = h("button", "Roll back");
  back.onclick = (event) => {
    // Two taps, or two clicks a little apart, do not always count as a double click.
    if (back.ariaDisabled) return;
    back.ariaDisabled = "true";
    setTimeout(() => (back.ariaDisabled = null), DOUBLE_CLICK_MILLISECONDS);
    rollBack(event);
  };
  function promote(entry) {
    const { version } = entry;
    const onclick = switching(
      "promote",
      () => ({ version }),
      () => mayPromote(name, entry, served),
    );
    return h("button", { "aria-label": `Promote version ${version}`, onclick }, "Promote");
  }

  const columns = [
    [
      "Version",
      ({ version }) =>
        h("a.name.whole", { href: link("models", `${name}@${version}`) }, `Version ${version}`),
    ],
    ["Status", status],
    ["Method", ({ method }) => method, "whole wide"],
    ["Held-out loss", ({ metrics }) => brief(metrics?.loss), "number whole wide"],
    ["Rows", ({ metrics }) => brief(metrics?.rows), "number wide"],
    ["Trained", ({ created }) => created && moment(created), "quiet whole wide"],
    ["Action", (entry) => !entry.promoted && promote(entry), "number"],
  ];
  fill(list, table(columns, versions));

  const about = h(
    "p.quiet",
    "Callers switch with no failed request. Rolling back serves the version that was served before.",
  );
  const older =
    numbers.length > PAGE &&
    h("a", { href: link("models", reference, "versions", { before: numbers[PAGE - 1] }) }, "Older versions");
  return [
    card(null, h("div.toolbar", about, listed.versions.length > 1 && back), outcome, list, older),
    deletion(name),
  ];
}

function status(entry) {
  if (!entry.method) return explained(badge("bad", "Broken"), message(entry.error));
  const { tone, title, reason } = standing(entry);
  const about = `${entry.method}, with a loss of ${brief(entry.metrics.loss)}. ${moment(entry.created)}`;
  return [
    explained(badge(tone, title), entry.error ? message(entry.error) : reason),
    h("p.hint.phone", about),
  ];
}

/** Asks first if the version was refused, or was never meant for callers. */
function mayPromote(name, entry, served) {
  const lead = { refused: "The gate refused it. ", teacher: "" }[entry.verdict?.outcome];
  if (lead === undefined) return true;
  const replaced = served ? `, in place of version ${served}` : "";
  return confirmed({
    question: `Serve version ${entry.version} of ${name}?`,
    details: [
      notice("warning", h("strong", lead), standing(entry).reason),
      h("p", `Every caller of ${name} would get it at once${replaced}.`),
    ],
    verb: "Promote anyway",
  });
}

function deletion(name) {
  const faults = h("div");
  const typed = h("input", { autocomplete: "off", autocapitalize: "off" });
  const onsubmit = action(faults, async () => {
    if (typed.value.trim() !== name) throw new Error(`Nothing was deleted; type ${name} to confirm.`);
    await remove(path("models", name));
    go(link());
  });
  const confirmation = field(
    "The model's name, to confirm",
    typed,
    "Every version is erased for good, its jobs are cancelled, and its callers get errors.",
  );
  const form = h(
    "form.stack.short",
    { onsubmit },
    confirmation,
    faults,
    h("div.actions", h("button.danger", "Delete for good")),
  );
  return card(null, folded("Delete this model", form));
}
