// The Labels view: which suspects are listed, which one is open, and what the buttons and keys do.
import { saveCsv } from "csv.js";
import { data } from "data.js";
import { canUndo, count, decide, decisionOf, download, load, restore, storage, undo } from "decisions.js";
import { counted, element, one, whole } from "dom.js";
import { galleryKey, showGallery } from "review_gallery.js";
import { showSingle, singleKey } from "review_single.js";
import { onChange, state } from "state.js";
import { asText, imageOf, kindOf, KINDS, outcome, review, suspects, wording } from "suspects.js";

const CERTAINTY = {
  likely: ["Likely", suspect => suspect.likely],
  doubtful: ["Less certain", suspect => !suspect.likely],
  all: ["All", () => true],
  accept: ["Accepted", suspect => decisionOf(suspect)?.decision === "accept"],
  reject: ["Rejected", suspect => decisionOf(suspect)?.decision === "reject"],
};
const CSV_COLUMNS = ["id", "kind", "image", "annotation_ids", "concept", "suggested", "x0", "y0", "x1", "y1", "score", "likely", "decision"];

const chosen = { certainty: suspects.some(each => each.likely) ? "likely" : "doubtful", kind: null, asGallery: false };
let list = []; // stays as it is while its suspects are decided, so that one can step back to them
let current = null;

function ofConcepts() {
  const names = new Set([...state.concepts].map(concept => data.concepts[concept]));
  return suspects.filter(each => !names.size || names.has(each.concept) || names.has(each.suggested));
}

const ofKind = suspect => !chosen.kind || kindOf(suspect) === chosen.kind;
const say = text => { one("#review-status").textContent = text; };

/** Lists what passes the filters, and opens the first that is undecided. */
function filter(changes = {}) {
  Object.assign(chosen, changes);
  list = ofConcepts().filter(CERTAINTY[chosen.certainty][1]).filter(ofKind);
  current = list.find(each => !decisionOf(each)) ?? list[0];
  draw();
}

function drawFilters() {
  const passing = ofConcepts(), certain = passing.filter(CERTAINTY[chosen.certainty][1]);
  one("#certainty").replaceChildren(...Object.entries(CERTAINTY).map(([value, [title, test]]) =>
    element("option", { value, selected: value === chosen.certainty }, `${title} (${whole(passing.filter(test).length)})`)));
  const present = Object.keys(KINDS).filter(kind => suspects.some(each => kindOf(each) === kind));
  const focused = document.activeElement?.closest("#kinds button")?.id;
  one("#kinds").replaceChildren(...[null, ...present].map(kind => {
    const number = certain.filter(each => !kind || kindOf(each) === kind).length;
    const properties = { id: kind ?? "all-kinds", ariaPressed: String(kind === chosen.kind), disabled: !number && kind !== chosen.kind && Boolean(kind), onclick: () => filter({ kind }) };
    return element("button", properties, KINDS[kind] ?? "All kinds", element("small", {}, whole(number)));
  }));
  if (focused) one(`#${focused}`).focus();
}

function draw() {
  const accepted = count("accept"), rejected = count("reject"), open = list.filter(each => !decisionOf(each)).length;
  drawFilters();
  one("#progress").textContent = `${whole(accepted)} accepted · ${whole(rejected)} rejected · ${open || !list.length ? `${whole(open)} to go` : "this list is done"}`;
  one("#undo").disabled = !canUndo();
  one("#save-decisions").disabled = accepted + rejected === 0;
  one("#save-decisions").classList.toggle("accept", open === 0 && accepted + rejected > 0);
  one("#as-single").ariaPressed = String(!chosen.asGallery);
  one("#as-gallery").ariaPressed = String(chosen.asGallery);
  Object.assign(one("#save-list"), { hidden: !list.length, textContent: `Download ${counted(list.length, "suspect")} as CSV` });
  one("#review-empty").hidden = list.length > 0;
  one("#single").hidden = !list.length || chosen.asGallery;
  one("#sheet").hidden = !list.length || !chosen.asGallery;
  if (!storage.works) say("This browser does not keep the decisions. Download them before you leave the page.");
  if (list.length && chosen.asGallery) showGallery(list, list.indexOf(current), actions);
  else if (list.length) showSingle(current, list.indexOf(current), list.length, actions);
}

function describe(pairs) {
  const [suspect, decision] = pairs[0], verb = { accept: "Accepted", reject: "Rejected" }[decision?.decision] ?? "Left open";
  return `${verb}: ${pairs.length > 1 ? counted(pairs.length, "suspect") : asText(wording(suspect, decision))}.`;
}

const actions = {
  decideAll(pairs, next) {
    decide(pairs);
    if (pairs.length) say(describe(pairs));
    current = next;
    draw();
  },
  decide(decision) {
    const place = list.indexOf(current), onward = [...list.slice(place + 1), ...list.slice(0, place)];
    actions.decideAll([[current, decision]], onward.find(each => !decisionOf(each)) ?? current);
  },
  step(by) {
    current = list[Math.min(Math.max(list.indexOf(current) + by, 0), list.length - 1)];
    draw();
  },
  open(suspect) {
    current = suspect;
    setLayout(false);
  },
};

function setLayout(asGallery) {
  chosen.asGallery = asGallery;
  draw();
}

function undoStep() {
  const undone = undo();
  if (!undone.length) return;
  current = undone.find(each => list.includes(each)) ?? current;
  say(`Undone: ${counted(undone.length, "decision")}.`);
  draw();
}

function saveDecisions() {
  if (one("#save-decisions").disabled) return;
  download();
  say("Saved. Now run: conceptlens fix STUDY decisions.json -o NEW");
}

async function loadDecisions({ target }) {
  if (!target.files.length) return;
  try {
    const { taken, left } = await load(target.files[0]);
    say(`Loaded ${counted(taken, "decision")}.${left ? ` Left out ${whole(left)}, about labels that have changed or are no suspects in this report.` : ""}`);
  } catch (error) {
    say(error.message);
  }
  target.value = "";
  filter();
}

function saveList() {
  saveCsv("suspects.csv", CSV_COLUMNS, list.map(suspect => {
    const decision = decisionOf(suspect), { concept, box } = outcome(suspect, decision);
    const suggested = decision?.new_concept || suspect.suggested ? concept : null;
    const { id, kind, annotation_ids, score, likely } = suspect;
    return [id, kind, imageOf(suspect).name, JSON.stringify(annotation_ids), suspect.concept, suggested, ...box, score, likely, decision?.decision];
  }));
}

function onKey(event) {
  const { target, ctrlKey, metaKey, altKey } = event, name = event.key.toLowerCase();
  const elsewhere = target.closest("input, #drawer, #filter") || (target.closest("select") && name.length > 1);
  const presses = name === "enter" && target.closest("button, a, summary");
  if (state.view !== "labels" || event.defaultPrevented || elsewhere || presses || altKey) return;
  if (event.repeat && !/^(arrow|page)/.test(name)) return; // a key that is held must not decide what nobody has seen
  const shared = ctrlKey || metaKey
    ? name === "z" && undoStep
    : { u: undoStep, d: saveDecisions, l: () => one("#decisions-file").click(), g: () => setLayout(!chosen.asGallery) }[name];
  if (shared) shared();
  else if (ctrlKey || metaKey || !list.length || !(chosen.asGallery ? galleryKey : singleKey)(event, name)) return;
  event.preventDefault();
  if (target.closest("a, button, select")) target.blur(); // or Enter would press it again
}

/** A finding's link ends with the kind that it is about. */
function follow(changes) {
  if (changes.view !== "labels") return;
  const kind = location.hash.split("/")[2];
  if (Object.hasOwn(KINDS, kind)) {
    Object.assign(chosen, { kind, certainty: suspects.some(each => each.likely && kindOf(each) === kind) ? "likely" : "all" });
  }
}

export function drawChart() {
  if (suspects.length) filter();
}

if (suspects.length) {
  restore();
  onChange(follow);
  one("#certainty").onchange = ({ target }) => filter({ certainty: target.value });
  one("#as-single").onclick = () => setLayout(false);
  one("#as-gallery").onclick = () => setLayout(true);
  one("#undo").onclick = undoStep;
  one("#save-decisions").onclick = saveDecisions;
  one("#load-decisions").onclick = () => one("#decisions-file").click();
  one("#decisions-file").onchange = loadDecisions;
  one("#save-list").onclick = saveList;
  addEventListener("keydown", onKey);
  addEventListener("resize", () => state.view === "labels" && chosen.asGallery && draw());
  addEventListener("storage", ({ key }) => {
    if (key !== review.storageKey) return;
    restore();
    if (state.view === "labels") draw();
  });
}
