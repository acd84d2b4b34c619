// The address picks the view: `#view`, or `#view/layer/target`, where the target is an id or a list of concepts.
import { data } from "data.js";
import { all, one } from "dom.js";
import { change } from "state.js";
import { conceptsOf } from "toolbar.js";

const views = all("[data-view]");

function targets(view, target) {
  const wanted = target.split(",").map(Number);
  const about = node => conceptsOf(node).length > 0 && conceptsOf(node).every(concept => wanted.includes(concept));
  return all("[id], [data-concepts]", view).filter(node => !node.closest("[hidden]") && (node.id ? node.id === target : about(node)));
}

export function follow() {
  const [name, layer, target] = location.hash.slice(1).split("/");
  const view = views.find(each => each.dataset.view === name) ?? views[0];
  for (const each of views) each.hidden = each !== view;
  for (const link of all("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${view.dataset.view}` ? "page" : null;
  const evidence = data.layers[layer] && { layer: Number(layer), concepts: new Set() };
  change({ view: view.dataset.view, ...evidence });

  for (const node of all(".target")) node.classList.remove("target");
  if (target) for (const node of targets(view, target)) node.classList.add("target");
  scrollTo(0, 0);
  one(".target")?.scrollIntoView({ block: "nearest" });
}

addEventListener("hashchange", follow);
