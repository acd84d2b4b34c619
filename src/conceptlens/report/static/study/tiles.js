// A tile is a sample's small picture. It is painted when it first comes into view.
import { conceptOf, data } from "data.js";
import { element, one } from "dom.js";
import { badge } from "outcomes.js";
import { paintCloseUp } from "paint.js";

const observer = new IntersectionObserver(entries => {
  for (const { target } of entries.filter(entry => entry.isIntersecting)) {
    observer.unobserve(target);
    const row = Number(target.dataset.row);
    target.ariaLabel = `A sample of ${data.concepts[conceptOf(row)]}`;
    paintCloseUp(one("canvas", target), row, undefined, Boolean(target.closest("[data-predictions]")));
  }
}, { rootMargin: "300px" });

export function watch(node) {
  node.append(badge(Number(node.dataset.row)) ?? "");
  observer.observe(node);
}

export function tile(row, caption = data.concepts[conceptOf(row)]) {
  const node = element("button.tile", { title: caption }, element("canvas"), element("span", {}, caption));
  node.dataset.row = row;
  watch(node);
  return node;
}
