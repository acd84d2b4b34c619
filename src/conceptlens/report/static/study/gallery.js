// The drawer's page for a set of samples.
import { download } from "csv.js";
import { composition, data, pictureOf } from "data.js";
import { counted, element, whole } from "dom.js";
import { tile } from "tiles.js";

const PAGE = 96;
const TAGS = 8;

function tags(rows) {
  const counts = composition(rows);
  return element("p.words", {},
    counts.slice(0, TAGS).map(([concept, count]) => element("span.tag", {}, `${whole(count)} × ${data.concepts[concept]}`)),
    counts.length > TAGS && element("span.small.muted", {}, `and ${counted(counts.length - TAGS, "more concept")}`));
}

function tiles(rows, predicted) {
  const grid = element("div.gallery");
  grid.toggleAttribute("data-predictions", predicted);
  const more = element("button.button", { onclick: extend }, "Show more");
  function extend() {
    grid.append(...rows.slice(grid.children.length, grid.children.length + PAGE).map(row => tile(row)));
    more.hidden = grid.children.length === rows.length;
  }
  extend();
  return [grid, more];
}

/** `total` counts the members that the file leaves out too. With `pairs`, the samples are shown two by two. */
export function galleryPage({ title, text, pairs, rows = [...new Set(pairs.flat())], total = rows.length, predicted = false }, layer) {
  const pictured = rows.filter(pictureOf), bare = rows.filter(row => !pictureOf(row));
  const gaps = [
    total > rows.length && `This file lists ${whole(rows.length)} of these ${whole(total)} samples.`,
    bare.length > 0 && `Pictures are included for ${whole(pictured.length)}; the CSV holds all ${whole(rows.length)}.`,
  ].filter(Boolean);
  return [
    element("h2", {}, title),
    text && element("p.muted", {}, text),
    rows.length > 0 && element("div.spread", {},
      element("b", { id: "selected" }, counted(rows.length, "sample")),
      element("button.button", { id: "download", onclick: () => download(rows, layer) }, "Download CSV")),
    gaps.length > 0 && element("p.notice.small", {}, gaps.join(" ")),
    pairs
      ? element("div.pairs", {}, pairs.map(pair => element("div.joined", {}, pair.map(row => tile(row)))))
      : [tags(rows), ...tiles([...pictured, ...bare], predicted)],
  ].flat();
}
