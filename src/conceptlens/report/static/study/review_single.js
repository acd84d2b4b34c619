// The review of one suspect, large, with typical examples beside it.
import { makeDraggable, nudged } from "box_editor.js";
import { sample } from "data.js";
import { decisionOf } from "decisions.js";
import { element, one, whole } from "dom.js";
import { button, key, sentence, stamp } from "review_parts.js";
import { currentLayer } from "state.js";
import { picture } from "suspect_picture.js";
import { canMove, canRename, examples, imageOf, kindOf, KINDS, outcome, ownLabels, proposal, reason, review } from "suspects.js";
import { tile } from "tiles.js";

const MARGIN = 2; // how many times the object's size the picture shows
const MATCHES = 7, EXAMPLES = 4;

let shown; // the arguments of `showSingle`
let choice = {}; // the concept and box that the reviewer is trying out
let mode = null; // "concept" or "box" while one is being chosen
let view, wholeImage = false;

/** `actions` has `decide(decision)` and `step(by)`. */
export function showSingle(suspect, place, total, actions) {
  const { new_concept, new_box } = decisionOf(suspect) ?? {};
  shown = { suspect, place, total, actions };
  choice = { new_concept, new_box };
  mode = null;
  draw();
}

const accept = () => shown.actions.decide({ decision: "accept", ...choice });
const reject = () => shown.actions.decide({ decision: "reject" });

function draw(keepView = false) {
  drawStage(keepView);
  one("#verdict").replaceChildren(...panel().filter(Boolean));
  one("#verdict input")?.focus({ preventScroll: true });
}

function drawStage(keepView) {
  const { suspect } = shown, stage = one("#stage"), size = imageOf(suspect).size;
  const frame = { width: stage.clientWidth, height: stage.clientHeight, margin: wholeImage ? Infinity : MARGIN };
  const drawn = picture(suspect, choice, keepView ? { ...frame, view } : frame);
  view = drawn.view;
  if (drawn.own) makeDraggable(drawn.own, outcome(suspect, choice).box, view, size, setBox);
  stage.classList.toggle("adjusting", mode === "box");
  const tools = review.labelKind !== "classes" && element("div.stage-tools", {},
    button("tool", wholeImage ? "Close up" : "Whole image", "Z", zoom),
    button("tool", "Marks", "H", toggleMarks));
  // While only the boxes change, the painted photograph stays, so that it does not flicker.
  if (keepView) [...stage.querySelectorAll("canvas")].forEach((canvas, at) => drawn.node.children[at].replaceWith(canvas));
  stage.replaceChildren(...[drawn.node, tools, stamp(suspect)].filter(Boolean));
}

function setBox(box) {
  choice = { ...choice, new_box: box };
  draw(true);
}

function setConcept(concept) {
  choice = { ...choice, new_concept: concept === proposal(shown.suspect).concept ? undefined : concept };
  mode = null;
  draw(true);
}

function zoom() {
  wholeImage = !wholeImage;
  draw();
}

const toggleMarks = () => one("#stage").classList.toggle("bare");

function toggleMode(name) {
  if (!(name === "box" ? canMove : canRename)(shown.suspect)) return;
  mode = mode === name ? null : name;
  draw(true);
}

/** For two labels on one region, the concept that would not be kept. */
function otherConcept() {
  const { suspect } = shown, { concept } = outcome(suspect, choice);
  return suspect.kind === "twice" ? ownLabels(suspect).find(label => label.concept !== concept)?.concept : undefined;
}

function conceptChooser() {
  const list = element("div.matches", { role: "listbox" });
  let found = [], active = 0;
  function update() {
    const typed = input.value.trim().toLowerCase(), at = name => name.toLowerCase().indexOf(typed);
    const rank = name => (name.toLowerCase() === typed ? -1 : Math.sign(at(name)));
    found = review.concepts.filter(name => at(name) >= 0).sort((a, b) => rank(a) - rank(b));
    active = Math.max(0, Math.min(active, found.length - 1));
    const first = Math.max(0, active - MATCHES + 1);
    list.replaceChildren(...found.slice(first, first + MATCHES).map((name, place) =>
      element("button", { role: "option", tabIndex: -1, ariaSelected: String(first + place === active), onclick: () => setConcept(name) }, name)));
    if (found.length > first + MATCHES) list.append(element("small", {}, `Type to find ${whole(found.length - first - MATCHES)} more.`));
    if (!found.length) list.append(element("small", {}, "The labels have no such concept."));
  }
  function onkeydown(event) {
    if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") toggleMode("concept");
    else if (event.key === "Enter") found.length && setConcept(found[active]);
    else {
      active += event.key === "ArrowDown" ? 1 : -1;
      update();
    }
  }
  const oninput = () => { active = 0; update(); };
  const input = element("input", { type: "search", placeholder: "Find a concept", ariaLabel: "Find a concept", onkeydown, oninput });
  update();
  return element("div.chooser", {}, input, list);
}

function typical(concept) {
  const elsewhere = row => sample(row, currentLayer()).image !== imageOf(shown.suspect).name;
  const rows = (examples.get(concept) ?? []).filter(elsewhere).slice(0, EXAMPLES);
  return rows.length > 0 && element("figure.examples", {},
    element("figcaption.small.muted", {}, "Typical ", element("em", {}, concept)),
    element("div.gallery", {}, rows.map(row => tile(row, ""))));
}

function panel() {
  const { suspect, place, total, actions } = shown, other = otherConcept(), ids = suspect.annotation_ids;
  const concepts = suspect.cause === "object" ? [...new Set([other ?? suspect.concept, outcome(suspect, choice).concept])] : [];
  const annotations = review.labelKind === "objects" && ids.length > 0 && ids.length < 3;
  const changed = choice.new_concept || choice.new_box;
  return [
    element("div.spread", {},
      element("p", {}, element("span.tag", {}, KINDS[kindOf(suspect)]), " ", element(suspect.likely ? "span.tag.bad" : "span.tag", {}, suspect.likely ? "Likely" : "Less certain")),
      element("p.stepper.muted", {},
        Object.assign(button("tool", "←", null, () => actions.step(-1)), { ariaLabel: "Previous", disabled: place === 0 }),
        element("span", { id: "place" }, `${whole(place + 1)} of ${whole(total)}`),
        Object.assign(button("tool", "→", null, () => actions.step(1)), { ariaLabel: "Next", disabled: place === total - 1 }))),
    element("div", {},
      element("h3", { id: "question" }, sentence(suspect, choice)),
      element("p.small.muted", {}, reason(suspect)),
      element("p.small.muted", {}, imageOf(suspect).name, annotations && ` · ${ids.length > 1 ? "annotations" : "annotation"} ${ids.join(" and ")}`)),
    element("div.answers-row", {}, button("button.accept", "Accept", "A", accept), button("button.reject", "Reject", "R", reject)),
    element("div.alternatives.small", {},
      other && button("link", "Keep the other", "K", () => setConcept(other)),
      canRename(suspect) && button("link", "Other concept", "C", () => toggleMode("concept")),
      canMove(suspect) && button("link", "Adjust box", "B", () => toggleMode("box")),
      changed && button("link", "Reset", "Esc", reset)),
    mode === "box" && element("p.notice.small", {}, "Drag the box, or move it with the arrows. ", key("Shift"), " with an arrow resizes it."),
    ...(mode === "concept" ? [conceptChooser()] : concepts.map(typical)),
  ];
}

function reset() {
  choice = {};
  mode = null;
  draw();
}

/** Returns whether the key was used. */
export function singleKey(event, name) {
  const { suspect, actions } = shown;
  const box = mode === "box" && nudged(outcome(suspect, choice).box, event, view, imageOf(suspect).size);
  const act = box ? () => setBox(box) : {
    a: accept,
    r: reject,
    c: () => toggleMode("concept"),
    b: () => toggleMode("box"),
    k: () => otherConcept() && setConcept(otherConcept()),
    z: zoom,
    h: toggleMarks,
    enter: accept,
    escape: reset,
    arrowleft: () => actions.step(-1),
    arrowright: () => actions.step(1),
  }[name];
  act?.();
  return Boolean(act);
}

addEventListener("resize", () => shown && one("#stage").clientWidth && drawStage(false));
