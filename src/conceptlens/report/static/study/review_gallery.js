// The review of a page of suspects at once: reject the few that are wrong, and accept the rest.
import { decisionOf } from "decisions.js";
import { element, one, whole } from "dom.js";
import { button, key, sentence, stamp } from "review_parts.js";
import { picture } from "suspect_picture.js";
import { asText, imageOf, wording } from "suspects.js";

const SIDE = 130, GAP = 10, CAPTION = 34, MARGIN = 1.8;
const ABOVE = 256; // pixels of the window that the bars take. A page fits the rest, so that all of it is seen

let shown; // the arguments of `showGallery`, and the page
let cards = new Map(); // by suspect. A card is built again only when its decision changes

function card(suspect, side) {
  const decision = decisionOf(suspect), known = cards.get(suspect);
  if (known && known.decision === decision && known.side === side) return known;
  const choice = decision ?? {}, text = asText(wording(suspect, choice));
  const answer = (name, sign, label) => element(`button.${name}`, { tabIndex: -1, title: label, ariaLabel: label, onclick: () => decideOne(suspect, name) }, sign);
  const open = element("button.open", { tabIndex: -1, title: imageOf(suspect).name, ariaLabel: `Open: ${text}`, onclick: () => shown.actions.open(suspect) },
    picture(suspect, choice, { width: side, height: side, margin: MARGIN, small: true }).node);
  const node = element(`div.suspect.${decision?.decision ?? "undecided"}`, {}, open, stamp(suspect),
    element("div.quick", {}, answer("accept", "✓", "Accept"), answer("reject", "✕", "Reject")),
    element("p", { title: text }, sentence(suspect, choice)));
  return { node, decision, side };
}

/** To give the same answer again takes it back. */
function decideOne(suspect, decision) {
  shown.actions.decideAll([[suspect, decisionOf(suspect)?.decision === decision ? undefined : { decision }]], suspect);
}

/** Decides those of the page that are still open, and turns the page. */
function decideRest(decision) {
  const { page, list, start, actions } = shown;
  actions.decideAll(page.filter(each => !decisionOf(each)).map(each => [each, { decision }]), list[start + page.length] ?? page.at(-1));
}

/** Shows the page of `list` that holds `place`. `actions` has `decideAll(pairs, next)`, `step(by)` and `open(suspect)`. */
export function showGallery(list, place, actions) {
  const sheet = one("#sheet"), width = sheet.clientWidth - 36;
  const columns = Math.max(2, Math.floor((width + GAP) / (SIDE + GAP))), side = (width + GAP) / columns - GAP;
  const rows = Math.max(2, Math.floor((innerHeight - ABOVE) / (side + CAPTION)));
  const length = columns * rows, start = place - place % length, page = list.slice(start, start + length);
  shown = { list, place, start, page, columns, length, actions };
  cards = new Map(page.map(suspect => [suspect, card(suspect, side)]));
  for (const [suspect, { node }] of cards) node.classList.toggle("current", suspect === list[place]);
  const open = page.filter(each => !decisionOf(each)).length, rest = open === page.length ? `all ${open}` : `the other ${open}`;
  const bulk = (decision, text, shortcut) => Object.assign(button(`button.${decision}`, open ? `${text} ${rest}` : text, shortcut, () => decideRest(decision)), { id: `${decision}-page`, disabled: !open });
  const turn = (text, ariaLabel, by, disabled) => Object.assign(button("tool", text, null, () => actions.step(by)), { ariaLabel, disabled });
  const grid = element("div.suspects", {}, [...cards.values()].map(each => each.node));
  grid.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  sheet.replaceChildren(
    element("div.sheet-bar", {},
      bulk("accept", "Accept", "Shift A"),
      bulk("reject", "Reject", "Shift R"),
      element("p.small.muted", {}, "Arrows choose one, ", key("A"), " and ", key("R"), " decide it, ", key("Enter"), " opens it."),
      element("p.stepper.muted", {},
        turn("←", "Previous page", start - length - place, start === 0),
        element("span", { id: "pages" }, `${whole(start + 1)}–${whole(start + page.length)} of ${whole(list.length)}`),
        turn("→", "Next page", start + length - place, start + length >= list.length))),
    grid);
}

/** Returns whether the key was used. */
export function galleryKey(event, name) {
  const { list, place, page, columns, length, actions } = shown, suspect = list[place];
  const next = page.includes(list[place + 1]) ? list[place + 1] : suspect;
  const decide = decision => (event.shiftKey ? decideRest(decision) : actions.decideAll([[suspect, { ...decision === "accept" && decisionOf(suspect), decision }]], next));
  const by = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns, pageup: -length, pagedown: length }[name];
  const act = by ? () => actions.step(by) : { a: () => decide("accept"), r: () => decide("reject"), enter: () => actions.open(suspect) }[name];
  act?.();
  if (act) one(".suspect.current")?.scrollIntoView({ block: "nearest" });
  return Boolean(act);
}
