// The suspects under review, as review.py writes them, and what accepting one would do.
import { data } from "data.js";
import { counted } from "dom.js";

export const review = data.review;
export const suspects = review.suspects;
export const examples = new Map(review.examples);

export const KINDS = {
  missing: "No label",
  class: "Wrong concept",
  box: "Misplaced",
  spurious: "On nothing",
  twice: "Labelled twice",
  copy: "Copies disagree",
  image: "Whole image",
};

export const kindOf = suspect => (suspect.cause === "object" ? suspect.kind : "image");
export const imageOf = suspect => review.images[suspect.scene];
export const labelsOf = image => image.labels.map(([id, concept, box, mask]) => ({ id, concept, box, mask }));

/** Its annotations, in the order of their ids. */
export function ownLabels(suspect) {
  const labels = labelsOf(imageOf(suspect));
  return suspect.annotation_ids.map(id => labels.find(label => label.id === id)).filter(Boolean);
}

export const canRename = suspect => suspect.cause === "object" && suspect.action !== "repaint";
export const canMove = suspect => canRename(suspect) && review.labelKind === "objects";

/** The concept and box that the suspect proposes. For a label to be removed, they are its own. */
export function proposal(suspect) {
  const box = suspect.kind === "twice" ? ownLabels(suspect).at(-1).box : suspect.box;
  return { concept: suspect.suggested ?? suspect.concept, box };
}

/** The same with the reviewer's `choice` of `new_concept` and `new_box` in their place. */
export function outcome(suspect, choice = {}) {
  const { concept, box } = proposal(suspect);
  const removes = suspect.action === "remove" && suspect.kind !== "twice" && !choice.new_concept && !choice.new_box;
  return { concept: choice.new_concept ?? concept, box: choice.new_box ?? box, removes };
}

/** Of two labels on one region, the one that goes and the one that stays. `fix` has the same rule. */
export function pair(suspect, choice) {
  const [first, second] = ownLabels(suspect), { concept } = outcome(suspect, choice);
  return first.concept === concept && second.concept !== concept ? [second, first] : [first, second];
}

/** What accepting does, as a list of text and of `{ name }` for concepts. */
export function wording(suspect, choice = {}) {
  const { concept, removes } = outcome(suspect, choice), own = { name: suspect.concept }, to = { name: concept };
  const labels = counted(suspect.annotation_ids.length, "label");
  if (suspect.action === "shift") return [`Shift ${labels}`];
  if (suspect.cause !== "object") return [`Remove ${labels}`];
  if (suspect.action === "add") return ["Add ", to];
  if (suspect.action === "repaint") return ["Repaint ", own, " as ", to];
  if (suspect.kind === "twice") {
    const [gone] = pair(suspect, choice);
    return gone.concept === concept ? ["Keep one ", to] : ["Keep ", to, ", remove ", { name: gone.concept }];
  }
  if (removes) return ["Remove ", own];
  const moves = suspect.action === "move" || choice.new_box;
  if (concept === suspect.concept) return [moves ? "Move " : "Keep ", own];
  return [own, " → ", to, moves ? ", moved" : ""];
}

export const asText = parts => parts.map(part => part.name ?? part).join("");

const SOURCES = { layers: "the model's layers", predictions: "its predictions", encoder: "the naming encoder", labels: "the labels themselves" };

/** Why it is a suspect. */
export function reason(suspect) {
  const other = suspect.other_image, sources = suspect.evidence.map(each => SOURCES[each]);
  const [right, down] = (suspect.shift ?? []).map(Math.round);
  const text = {
    missing: "This object has no label.",
    class: suspect.action === "repaint"
      ? "This part of the mask looks like another concept. If you accept, fix lists it to be repainted by hand."
      : "This looks like another concept.",
    box: "The label does not sit on its object.",
    spurious: "There seems to be no such object here.",
    twice: "One region has two labels.",
    copy: `${other} is a copy of this image, and is labelled so.`,
    image: suspect.shift
      ? `All labels fit better ${Math.abs(right)} pixels ${right < 0 ? "left" : "right"} and ${Math.abs(down)} ${down < 0 ? "up" : "down"}.`
      : `These labels seem to belong to ${other ?? "another image"}.`,
  }[kindOf(suspect)];
  return sources.length ? `${text} Evidence: ${new Intl.ListFormat("en").format(sources)}.` : text;
}

export function overlap(a, b) {
  const width = Math.min(a[2], b[2]) - Math.max(a[0], b[0]), height = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  const area = box => (box[2] - box[0]) * (box[3] - box[1]);
  return width > 0 && height > 0 ? width * height / (area(a) + area(b) - width * height) : 0;
}
