// Draws a sample on a canvas: its photograph, its mask and its projection.
import { data, pictureOf, projection } from "data.js";
import { element } from "dom.js";
import { paintPrediction } from "outcomes.js";

const MASK = "#ffe14d";
const NO_PHOTOGRAPH = "#7b8798";

export const load = address => new Promise(resolve => {
  const image = element("img", { src: address, onload: () => resolve(image), onerror: () => resolve(null) });
});
const blank = (width, height) => element("canvas", { width, height }).getContext("2d");

/** COCO's compressed run lengths: five bits a character, and from the fourth on, differences. */
export function runLengths(text) {
  const runs = [];
  for (let at = 0; at < text.length;) {
    let value = 0, unit = 1, code;
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * unit;
      unit *= 32;
    } while (code & 32);
    if (code & 16) value -= unit;
    runs.push(runs.length > 2 ? value + runs.at(-2) : value);
  }
  return runs;
}

/** The mask as rectangles in the image's pixels. Runs go down the columns, and every second one is inside. */
function maskPath({ mask, size: [, height] }) {
  const path = new Path2D();
  let position = 0;
  runLengths(mask).forEach((length, number) => {
    const end = position + length;
    while (number % 2 && position < end) {
      const top = position % height, run = Math.min(end - position, height - top);
      path.rect(Math.floor(position / height), top, 1, run);
      position += run;
    }
    position = end;
  });
  return path;
}

/** Outlines the mask from outside, in yellow on a dark edge, so that the object itself stays as it is. */
export function outline(context, picture, width) {
  const { canvas } = context;
  const shape = blank(canvas.width, canvas.height), ring = blank(canvas.width, canvas.height);
  shape.setTransform(context.getTransform());
  shape.fillStyle = MASK;
  shape.fill(maskPath(picture));
  for (let turn = 0; turn < 8; turn++) {
    ring.drawImage(shape.canvas, width * Math.cos(turn * Math.PI / 4), width * Math.sin(turn * Math.PI / 4));
  }
  ring.globalCompositeOperation = "destination-out";
  ring.drawImage(shape.canvas, 0, 0);
  context.resetTransform();
  Object.assign(context, { shadowColor: "#000", shadowBlur: width });
  context.drawImage(ring.canvas, 0, 0);
}

/** Dark where the LoCE does not respond, and from orange to pale yellow above its threshold. */
function heat(grid, width, height) {
  const cells = blank(grid.width, grid.height), smooth = blank(width, height);
  const grey = Uint8ClampedArray.from({ length: 4 * grid.values.length }, (_, at) => at % 4 === 3 ? 255 : grid.values[at >> 2]);
  cells.putImageData(new ImageData(grey, grid.width), 0, 0);
  smooth.drawImage(cells.canvas, 0, 0, width, height);
  const pixels = smooth.getImageData(0, 0, width, height);
  const top = Math.max(1, grid.values.reduce((a, b) => Math.max(a, b)) - 128);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const value = pixels.data[at] - 128;
    const colour = value > 0 ? [255, 120 + 120 * value / top, 110 * value / top, 150] : [12, 26, 66, 170 - value / 2];
    pixels.data.set(colour, at);
  }
  smooth.putImageData(pixels, 0, 0);
  return smooth.canvas;
}

/** Fits the part `box` of the image into the canvas, and leaves the context in the image's coordinates. */
async function photograph(canvas, picture, [x0, y0, x1, y1], withCloseUp) {
  const addresses = [data.scenes[picture.scene], withCloseUp && picture.closeUp];
  const [scene, closeUp] = await Promise.all(addresses.map(address => address && load(address)));
  const context = canvas.getContext("2d");
  const scale = Math.min(canvas.width / (x1 - x0), canvas.height / (y1 - y0));
  context.setTransform(scale, 0, 0, scale, (canvas.width - scale * (x0 + x1)) / 2, (canvas.height - scale * (y0 + y1)) / 2);
  Object.assign(context, { imageSmoothingQuality: "high", fillStyle: NO_PHOTOGRAPH });
  if (scene) context.drawImage(scene, 0, 0, ...picture.size);
  else context.fillRect(0, 0, ...picture.size);
  if (closeUp) context.drawImage(closeUp, x0, y0, x1 - x0, y1 - y0);
  return context;
}

function sayMissing(canvas) {
  const context = Object.assign(canvas.getContext("2d"), { font: "22px sans-serif", textAlign: "center", fillStyle: "#586577" });
  context.fillText("no picture", canvas.width / 2, canvas.height / 2 - 4);
  context.fillText("in this file", canvas.width / 2, canvas.height / 2 + 24);
}

/** Draws the prediction, if it is wanted, and the label's outline over it. */
async function mark(context, row, width, { predicted, withText }) {
  if (predicted) await paintPrediction(context, row, pictureOf(row).size, withText);
  outline(context, pictureOf(row), width);
}

/** A square around the object. */
export async function paintCloseUp(canvas, row, side = 208, predicted = false) {
  canvas.width = canvas.height = side;
  const picture = pictureOf(row);
  if (picture) await mark(await photograph(canvas, picture, picture.window, true), row, side / 90, { predicted });
  else sayMissing(canvas);
  canvas.dataset.painted = "";
}

function wholeImage(canvas, row, side) {
  const picture = pictureOf(row);
  const [width, height] = picture.size.map(length => Math.ceil(length * side / Math.max(...picture.size)));
  Object.assign(canvas, { width, height });
  return photograph(canvas, picture, [0, 0, ...picture.size], false);
}

/** The whole image under a grid of values, which is lit where they exceed 128. */
export async function paintMap(canvas, row, side, grid) {
  const context = await wholeImage(canvas, row, side);
  context.drawImage(heat(grid, canvas.width, canvas.height), 0, 0, ...pictureOf(row).size);
  canvas.dataset.painted = "";
}

/** The whole image with its mask and perhaps its prediction, or with its projection in `layer`. */
export async function paintScene(canvas, row, side, layer = null, predicted = false) {
  if (layer) return paintMap(canvas, row, side, projection(row, layer));
  await mark(await wholeImage(canvas, row, side), row, predicted ? side / 300 : side / 200, { predicted, withText: true });
  canvas.dataset.painted = "";
}
