// What became of a job, as a badge.

import { titled } from "./format.js";
import { badge } from "./widgets.js";

const TONES = { queued: "plain", running: "busy", failed: "bad", cancelled: "plain" };

/** A job that succeeded has stored a version, which callers get only if it was also promoted. */
export function statusBadge({ status, promoted, refused }) {
  if (status !== "succeeded") return badge(TONES[status], titled(status));
  if (promoted) return badge("good", "Promoted");
  return refused ? badge("warning", "Refused by the gate") : badge("plain", "Stored, not served");
}
