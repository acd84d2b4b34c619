// What the reviewer has decided. It is kept in the browser, and saved and loaded as the file that `fix` reads.
// A decision is `{ decision: "accept" | "reject", new_concept, new_box }`. An entry is a decision with its suspect.
import { saveFile } from "csv.js";
import { canMove, canRename, imageOf, outcome, overlap, proposal, review, suspects } from "suspects.js";

const MAX_BYTES = 256 * 2 ** 20;
const FIELDS = ["id", "kind", "action", "cause", "annotation_ids", "concept", "suggested", "box", "labelled_box", "shift"];

const decisions = new Map(); // by suspect
const history = []; // each step lists suspects with their earlier decisions
let others = []; // stored entries about suspects that this report does not have

const byId = new Map(suspects.map(suspect => [suspect.id, suspect]));
const isProposal = suspect => suspect.action === "add" || suspect.action === "repaint";
const proposals = new Map(); // by image's content
for (const suspect of suspects.filter(isProposal)) {
  const { digest } = imageOf(suspect);
  proposals.set(digest, [...proposals.get(digest) ?? [], suspect]);
}

export const storage = { works: true };
export const decisionOf = suspect => decisions.get(suspect);
export const canUndo = () => history.length > 0;
export const count = decision => [...decisions.values()].filter(each => each.decision === decision).length;

function entryOf(suspect) {
  const { name, digest } = imageOf(suspect);
  const fields = Object.fromEntries(FIELDS.map(field => [field, suspect[field]]));
  return { ...decisions.get(suspect), image: name, ...fields, image_digest: digest };
}

const entries = () => suspects.filter(decisionOf).map(entryOf);

function store() {
  try {
    localStorage.setItem(review.storageKey, JSON.stringify([...others, ...entries()]));
    storage.works = true;
  } catch {
    storage.works = false;
  }
}

function put(pairs) {
  for (const [suspect, decision] of pairs) {
    if (decision) decisions.set(suspect, decision);
    else decisions.delete(suspect);
  }
}

/** Takes pairs of suspect and decision as one step that can be undone. */
export function decide(pairs) {
  if (!pairs.length) return;
  history.push(pairs.map(([suspect]) => [suspect, decisions.get(suspect)]));
  put(pairs);
  store();
}

/** Returns the suspects of the step that is undone. */
export function undo() {
  const step = history.pop() ?? [];
  put(step);
  store();
  return step.map(([suspect]) => suspect);
}

const isBox = box => Array.isArray(box) && box.length === 4 && box.every(Number.isFinite) && box[0] <= box[2] && box[1] <= box[3];
const same = (a, b) => String(a) === String(b);

/** An id is a hash of the labels' content. A proposed box moves a little with each refit, so it is also found by its place. */
function suspectOf(entry) {
  if (byId.has(entry.id)) return byId.get(entry.id);
  const fits = (proposals.get(entry.image_digest) ?? [])
    .filter(each => imageOf(each).name === entry.image && ["kind", "action", "concept"].every(field => each[field] === entry[field]))
    .map(each => [overlap(each.box, entry.box), each])
    .filter(([share]) => share >= review.sameObject);
  return fits.sort((a, b) => b[0] - a[0])[0]?.[1];
}

/** The entry as a decision on `suspect`. What was accepted then holds, even if this report suggests otherwise. */
function carriedOver(entry, suspect) {
  if (entry.decision === "reject") return { decision: "reject" };
  if ((entry.decision ?? "accept") !== "accept" || (entry.action ?? suspect.action) !== suspect.action) return null;
  if (!canRename(suspect)) return same(entry.shift ?? "", suspect.shift ?? "") ? { decision: "accept" } : null;
  const proposed = proposal(suspect), placed = suspect.action === "add" || suspect.action === "move";
  const concept = entry.new_concept ?? entry.suggested ?? proposed.concept, box = entry.new_box ?? (placed ? entry.box : proposed.box);
  if (!review.concepts.includes(concept) || !isBox(box)) return null;
  const decision = { decision: "accept" };
  if (concept !== proposed.concept) decision.new_concept = concept;
  if (!same(box, proposed.box) && canMove(suspect)) decision.new_box = box;
  const wasKept = entry.new_concept || entry.new_box;
  return wasKept && outcome(suspect, decision).removes ? null : decision;
}

function matched(list) {
  const pairs = new Map(), rest = [];
  for (const entry of list) {
    const suspect = isBox(entry?.box) && suspectOf(entry), decision = suspect && carriedOver(entry, suspect);
    if (decision) pairs.set(suspect, decision);
    else rest.push(entry);
  }
  return { pairs: [...pairs], rest };
}

/** Takes up what this browser has kept, also from another tab or an earlier report of the study. */
export function restore() {
  let kept = [];
  try {
    kept = JSON.parse(localStorage.getItem(review.storageKey));
  } catch {
    storage.works = false;
  }
  const { pairs, rest } = matched(Array.isArray(kept) ? kept : []);
  decisions.clear();
  put(pairs);
  others = rest.slice(-suspects.length - 1000);
}

export function download() {
  const head = JSON.stringify({ format: review.format, version: review.version }).slice(0, -1);
  const lines = entries().map(entry => JSON.stringify(entry)).join(",\n");
  saveFile("decisions.json", "application/json", `${head},"decisions":[\n${lines}\n]}\n`);
}

/** Returns how many of the file's decisions were taken and how many fit no suspect. Throws if it holds none. */
export async function load(file) {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is beyond the limit of 256 MiB.`);
  const content = await new Response(file).json().catch(() => null);
  const isDownload = Array.isArray(content?.decisions);
  if (isDownload && Number(content.version ?? review.version) !== review.version) throw new Error(`${file.name} comes from another release of conceptlens.`);
  const list = isDownload ? content.decisions : content;
  if (!Array.isArray(list)) throw new Error(`${file.name} holds no decisions. Choose a file that “Download decisions” has saved.`);
  const { pairs, rest } = matched(list);
  decide(pairs);
  return { taken: pairs.length, left: rest.length };
}
