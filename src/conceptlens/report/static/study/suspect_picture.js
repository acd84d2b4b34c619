// A suspect on its image. The photograph and masks are painted on a canvas, and boxes are elements above it.
import { decisionOf } from "decisions.js";
import { element } from "dom.js";
import { load, outline } from "paint.js";
import { canMove, imageOf, labelsOf, outcome, ownLabels, pair, review, suspects } from "suspects.js";

const FEWEST_PIXELS = 72; // of the image, along the picture's height

const union = boxes => [0, 1, 2, 3].map(side => (side < 2 ? Math.min : Math.max)(...boxes.map(box => box[side])));

/** The part of the image to show, with the picture's shape: `margin` times the object's size, or all of it. */
function framed(suspect, choice, aspect, { margin, small }) {
  const size = imageOf(suspect).size;
  const before = suspect.action === "repaint" ? null : suspect.labelled_box; // a class's pixels may lie all over
  const [x0, y0, x1, y1] = union([suspect.box, before ?? suspect.box, outcome(suspect, choice).box]);
  const own = Math.max(y1 - y0, (x1 - x0) / aspect);
  // A small object is told by its size among its surroundings as much as by its looks.
  const surroundings = small ? 0 : Math.min(0.4 * size[1], (suspect.closeUp ? 4 : 8) * own);
  const wanted = Math.max(margin * own, surroundings, FEWEST_PIXELS);
  const height = Math.min(wanted, 1.04 * Math.max(size[1], size[0] / aspect)), extent = [height * aspect, height];
  const start = [(x0 + x1) / 2, (y0 + y1) / 2].map((centre, axis) => {
    const spare = size[axis] - extent[axis], edge = 0.02 * height; // so that a box at the image's edge shows
    return spare < -2 * edge ? spare / 2 : Math.min(Math.max(centre - extent[axis] / 2, -edge), spare + edge);
  });
  return [...start, start[0] + extent[0], start[1] + extent[1]];
}

export function place(node, box, [x0, y0, x1, y1]) {
  const across = 100 / (x1 - x0), down = 100 / (y1 - y0);
  Object.assign(node.style, {
    left: `${(box[0] - x0) * across}%`,
    top: `${(box[1] - y0) * down}%`,
    width: `${(box[2] - box[0]) * across}%`,
    height: `${(box[3] - box[1]) * down}%`,
  });
  node.classList.toggle("at-top", (box[1] - y0) * down < 6);
  node.classList.toggle("at-bottom", (box[3] - y0) * down > 94);
}

async function paint(canvas, masks, suspect, [x0, y0, x1]) {
  const image = imageOf(suspect), close = suspect.closeUp;
  const [scene, closeUp] = await Promise.all([image.picture, close?.picture].map(address => address && load(address)));
  const context = canvas.getContext("2d"), scale = canvas.width / (x1 - x0);
  context.setTransform(scale, 0, 0, scale, -x0 * scale, -y0 * scale);
  context.imageSmoothingQuality = "high";
  if (scene) context.drawImage(scene, 0, 0, ...image.size);
  if (closeUp) context.drawImage(closeUp, close.box[0], close.box[1], close.box[2] - close.box[0], close.box[3] - close.box[1]);
  const marks = masks.getContext("2d");
  for (const { mask } of ownLabels(suspect).filter(label => label.mask).slice(0, 30)) {
    marks.setTransform(context.getTransform());
    outline(marks, { mask, size: image.size }, 1.5 * devicePixelRatio);
  }
  canvas.dataset.painted = "";
}

/** Triples of role, box and caption, from the bottom up. A `small` picture has only the other labels that matter. */
function boxes(suspect, choice, small) {
  if (review.labelKind === "classes") return [];
  const own = ownLabels(suspect), { concept, box, removes } = outcome(suspect, choice);
  if (review.labelKind === "semantic") return [["proposed", box, concept]];
  const others = labelsOf(imageOf(suspect)).filter(label => !suspect.annotation_ids.includes(label.id));
  const added = suspects.filter(each => each.scene === suspect.scene && each !== suspect && each.action === "add" && decisionOf(each)?.decision === "accept");
  const around = [
    ...others.map(label => ["other", label.box, label.concept]),
    ...added.map(each => outcome(each, decisionOf(each))).map(each => ["other.added", each.box, each.concept]),
  ].filter(([, , name]) => !small || (name === concept && suspect.action !== "relabel" && suspect.kind !== "twice"));
  const labelled = role => own.map(label => [role, label.box, label.concept]);
  if (suspect.action === "shift") {
    return [...labelled("labelled"), ...own.map(label => ["proposed", label.box.map((side, at) => side + suspect.shift[at % 2])])];
  }
  if (suspect.cause !== "object") return labelled("removed");
  if (suspect.kind === "twice") {
    const [gone, kept] = pair(suspect, choice);
    return [...around, ["removed", gone.box, gone.concept], ["proposed.own", choice.new_box ?? kept.box, concept]];
  }
  if (removes) return [...around, ["removed.own", box, concept]];
  if (suspect.action === "relabel" && !choice.new_box) return [...around, ["labelled.own", box, suspect.concept]];
  return [...around, ...labelled("labelled"), ["proposed.own", box, concept]];
}

/** Returns the element, the part of the image that it shows, and the box that may be adjusted, if there is one. */
export function picture(suspect, choice, { width, height, margin, small, view = framed(suspect, choice, width / height, { margin, small }) }) {
  const pixels = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  const canvas = element("canvas", pixels), masks = element("canvas.masks", pixels);
  const marks = boxes(suspect, choice, small).map(([role, box, caption]) => {
    const node = element(`div.mark.${role}`, {}, caption && element("span", {}, caption));
    place(node, box, view);
    return node;
  });
  const missing = !imageOf(suspect).picture && element("p.no-picture", {}, "The image was missing when this report was written.");
  const node = element("div.picture", {}, canvas, masks, marks, missing);
  paint(canvas, masks, suspect, view);
  return { node, view, own: canMove(suspect) ? marks.at(-1) : null };
}
