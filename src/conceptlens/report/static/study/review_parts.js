// Small pieces that the review's two layouts share.
import { decisionOf } from "decisions.js";
import { element } from "dom.js";
import { wording } from "suspects.js";

export const key = name => element("kbd", {}, name);
export const button = (kind, text, shortcut, onclick) => element(`button.${kind}`, { onclick }, text, shortcut && [" ", key(shortcut)]);
export const sentence = (suspect, choice) => wording(suspect, choice).map(part => (part.name ? element("em", {}, part.name) : part));

export function stamp(suspect) {
  const decision = decisionOf(suspect)?.decision;
  return decision && element(`span.stamp.${decision}`, {}, decision === "accept" ? "✓ Accepted" : "✕ Rejected");
}
