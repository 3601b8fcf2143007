// What became of a job, and of the version that it stored.

import { h } from "./dom.js";
import { titled } from "./format.js";
import { badge, message } from "./widgets.js";

const TONES = { queued: "plain", running: "busy", failed: "bad", cancelled: "plain" };
const REFUSED = "Refused by the gate";
const STORED = "Stored, not served";

// The gate's last sentence gives the command that overrules it, where the console has a button.
const OVERRIDE_HINT = / To serve it anyway, run .*$/;

/** A job that succeeded has stored a version, which callers get only if it was also promoted. */
export function statusBadge({ status, promoted, refused }) {
  if (status !== "succeeded") return badge(TONES[status], titled(status));
  if (promoted) return badge("good", "Promoted");
  return refused ? badge("warning", REFUSED) : badge("plain", STORED);
}

export const gateReason = (reason) => message(reason.replace(OVERRIDE_HINT, ""));

/** A described version's `tone` and `title`, and the `reason` why it is not served, if there is one. */
export function standing({ promoted, was_promoted, verdict }) {
  if (promoted) return { tone: "good", title: "Serving" };
  if (verdict?.outcome === "refused") {
    const overruled = was_promoted && " It was served for a while all the same.";
    return { tone: "warning", title: REFUSED, reason: [gateReason(verdict.reason), overruled] };
  }
  if (was_promoted || verdict?.outcome === "promoted") return { tone: "plain", title: "Served earlier" };
  if (verdict?.outcome === "teacher")
    return { tone: "plain", title: "Teacher", reason: "It was retrained only to teach the next version." };
  const reason = verdict && "It was trained with Promote = never, so the gate has not compared it.";
  return { tone: "plain", title: STORED, reason };
}

/** A badge with its reason under it, for a table's cell. */
export const explained = (mark, reason) => [mark, reason && h("p.hint.reason", reason)];
