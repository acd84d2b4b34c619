// Lets a box be moved and resized, by pointer and by the arrow keys.
import { element } from "dom.js";
import { place } from "suspect_picture.js";

// Which of x0, y0, x1 and y1 each handle moves.
const HANDLES = { nw: [0, 1], n: [1], ne: [2, 1], e: [2], se: [2, 3], s: [3], sw: [0, 3], w: [0] };
const WHOLE = [0, 1, 2, 3];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SMALLEST = 2; // pixels

const within = (value, low, high) => Math.min(Math.max(value, low), high);

/** The box with some of its sides moved by `step`, within an image of `size`. */
function moved(box, sides, step, size) {
  const result = box.map((side, at) => within(side, 0, size[at % 2]));
  const allowed = step.map((length, axis) => within(length, -result[axis], size[axis] - result[axis + 2]));
  for (const side of sides) {
    const axis = side % 2;
    if (sides === WHOLE) result[side] += allowed[axis];
    else if (side < 2) result[side] = within(result[side] + step[axis], 0, Math.max(0, result[side + 2] - SMALLEST));
    else result[side] = within(result[side] + step[axis], Math.min(size[axis], result[axis] + SMALLEST), size[axis]);
  }
  return result.map(side => Math.round(10 * side) / 10);
}

/** An arrow moves the box, and with Shift its right or bottom side. Null for any other key. */
export function nudged(box, event, view, size) {
  const length = Math.max(1, Math.round((view[3] - view[1]) / 150));
  const step = ARROWS[event.key]?.map(sign => sign * length);
  return step ? moved(box, event.shiftKey ? HANDLES.se : WHOLE, step, size) : null;
}

/** `node` draws `box` in a picture that shows `view`. `done` gets the new box at the end of a drag. */
export function makeDraggable(node, box, view, size, done) {
  node.classList.add("adjustable");
  node.append(...Object.keys(HANDLES).map(name => element(`i.${name}`)));
  node.onpointerdown = down => {
    if (down.button) return;
    const sides = HANDLES[down.target.className] ?? WHOLE, scale = (view[2] - view[0]) / node.parentNode.clientWidth;
    let latest = null;
    down.preventDefault();
    node.setPointerCapture(down.pointerId);
    node.onpointermove = move => {
      const step = [move.clientX - down.clientX, move.clientY - down.clientY];
      if (!latest && Math.hypot(...step) < 3) return; // a click
      latest = moved(box, sides, step.map(length => length * scale), size);
      place(node, latest, view);
    };
    node.onlostpointercapture = () => {
      node.onpointermove = null;
      if (latest) done(latest);
    };
  };
}
