// What the model made of a sample's objects, in words and drawn. report/errors.py writes the data.
import { conceptOf, data } from "data.js";
import { element, fixed, percent } from "dom.js";

const PREDICTION = "#27e0ff";
const MISSED_PIXEL = [255, 110, 0, 170], FALSE_PIXEL = [39, 170, 255, 170];

export const task = data.errors?.task;

/** A sample's objects. There are none if the predictions do not cover it. */
function objectsOf(row) {
  return (data.errors?.outcomes[row] ?? []).map(([outcome, takenFor, error, score, iou, recall, box]) => (
    { outcome, takenFor, error, score, iou, recall, box }));
}

/** `text` is "found", "missed" or "taken for …", or a count for several objects. Undefined without predictions. */
export function verdict(row) {
  if (!task) return undefined;
  const objects = objectsOf(row), found = objects.filter(each => each.outcome === "found").length;
  if (!objects.length) return { text: "not judged", tone: "unjudged" };
  const tone = found === objects.length ? "good" : "bad";
  if (objects.length > 1) return { text: `${found} of ${objects.length} found`, tone };
  const [{ takenFor, outcome, error, box, iou }] = objects;
  const cause = task === "segmentation" ? `, IoU ${fixed(iou)}` : box && { location: ": bad box", miss: ": unsure" }[error];
  return { text: takenFor ? `taken for ${takenFor}` : outcome + (cause ?? ""), tone };
}

export function badge(row) {
  const said = verdict(row);
  return said && element(`small.outcome.${said.tone}`, { title: said.text }, said.text);
}

export const OUTCOME_COLUMNS = task ? ["outcome", "taken_for", "prediction_score", "prediction_iou"] : [];

export function outcomeCells(row) {
  if (!task) return [];
  const objects = objectsOf(row), [only] = objects.length === 1 ? objects : [];
  const takenFor = [...new Set(objects.map(each => each.takenFor).filter(Boolean))].join("; ");
  return [only?.outcome ?? verdict(row).text, takenFor || null, only?.score, only?.iou];
}

function story({ outcome, takenFor, error, score, iou, recall }) {
  const start = takenFor ? `taken for ${takenFor}` : outcome;
  if (task === "segmentation") return `${start}; ${percent(recall)} of its pixels are right, IoU ${fixed(iou)}`;
  if (score === null) return start;
  if (task === "classification") return `${start}, score ${fixed(score)}`;
  const cause = { location: ": the box is badly placed", miss: ": the score is too low" }[error] ?? "";
  return `${start}${cause} (score ${fixed(score)}, IoU ${fixed(iou)})`;
}

/** Lines for the drawer, as pairs of name and text. */
export function outcomeFacts(row) {
  const objects = objectsOf(row);
  return task ? [["The model", objects.length === 1 ? story(objects[0]) : verdict(row).text]] : [];
}

/** The caption of the drawer's picture of a sample with its prediction, if there is one to draw. */
export function predictionCaption(row) {
  if (objectsOf(row).some(each => each.box)) return "Label (yellow) and prediction (blue)";
  return row in (data.errors?.mapOf ?? {}) ? "Pixels of this concept that are missed (orange) and false (blue)" : undefined;
}

async function wrongPixels(row) {
  const image = element("img", { src: data.errors.maps[data.errors.mapOf[row]] });
  await image.decode();
  const context = element("canvas", { width: image.width, height: image.height }).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, image.width, image.height), values = pixels.data;
  const own = data.errors.classes.indexOf(data.concepts[conceptOf(row)]) + 1;
  for (let at = 0; at < values.length; at += 4) {
    const code = values[at] << 16 | values[at + 1] << 8 | values[at + 2];
    values.set(code >> 12 === own ? MISSED_PIXEL : (code & 4095) === own ? FALSE_PIXEL : [0, 0, 0, 0], at);
  }
  context.putImageData(pixels, 0, 0);
  return context.canvas;
}

function drawBox(context, { box: [x0, y0, x1, y1], takenFor, score, error }, concept, withText) {
  const pixel = context.canvas.width / 200 / context.getTransform().a;
  context.setLineDash(error === "miss" ? [6 * pixel, 5 * pixel] : []); // its score is too low to count
  for (const [strokeStyle, width] of [["#000a", 4], [PREDICTION, 2]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * pixel * (withText ? 0.5 : 1) });
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
  }
  if (!withText) return;
  const text = `${takenFor ?? concept} ${fixed(score)}`, height = 9 * pixel;
  context.font = `600 ${7 * pixel}px sans-serif`;
  const width = context.measureText(text).width + 3 * pixel;
  const left = Math.max(0, Math.min(x0, 200 * pixel - width)), top = Math.max(0, y0 - height - pixel);
  context.fillStyle = PREDICTION;
  context.fillRect(left, top, width, height);
  context.fillStyle = "#000";
  context.fillText(text, left + 1.5 * pixel, top + 7 * pixel);
}

/** Draws on a context that is in the coordinates of an image of `size`. Only a whole scene has room for text. */
export async function paintPrediction(context, row, size, withText) {
  if (row in (data.errors?.mapOf ?? {})) context.drawImage(await wrongPixels(row), 0, 0, ...size);
  for (const each of objectsOf(row).filter(each => each.box)) drawBox(context, each, data.concepts[conceptOf(row)], withText);
}
