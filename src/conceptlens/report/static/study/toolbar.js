// The layer switch and the concept filter, and the hiding of what they exclude.
import { bySize, data } from "data.js";
import { all, counted, element, one, whole } from "dom.js";
import { change, onChange, passes, state, toggleConcept } from "state.js";

const WHOLE_STUDY = ["findings", "layers", "about"]; // the views that neither control changes
const filter = one("#filter"), search = one("input", filter);

const options = bySize.map(concept => {
  const box = element("input", { type: "checkbox", onchange: () => toggleConcept(concept) });
  const name = data.concepts[concept];
  return { concept, name, box, line: element("label", {}, box, element("span", {}, name), element("small", {}, whole(data.counts[concept]))) };
});

export const conceptsOf = node => node.dataset.concepts.split(" ").filter(Boolean).map(Number);

function update() {
  const names = [...state.concepts].map(concept => data.concepts[concept]);
  one("#controls").hidden = WHOLE_STUDY.includes(state.view);
  one("#layer").value = state.layer;
  one("summary", filter).textContent = names.length > 2 ? counted(names.length, "concept") : names.join(", ") || "All concepts";
  filter.classList.toggle("active", names.length > 0);
  one("#unfilter").disabled = names.length === 0;
  for (const { concept, box } of options) box.checked = state.concepts.has(concept);
  for (const node of all("[data-layer]")) node.hidden = Number(node.dataset.layer) !== state.layer;
  for (const node of all("[data-concepts]")) node.hidden = names.length > 0 && !conceptsOf(node).some(passes);
}

one(".options", filter).append(...options.map(option => option.line));
one("#layer").onchange = event => change({ layer: Number(event.target.value) });
one("#unfilter").onclick = () => change({ concepts: new Set() });
search.oninput = () => {
  for (const { name, line } of options) line.hidden = !name.toLowerCase().includes(search.value.trim().toLowerCase());
};
filter.ontoggle = () => filter.open && search.focus();
addEventListener("pointerdown", event => filter.contains(event.target) || (filter.open = false), true);
addEventListener("keydown", event => event.key === "Escape" && (filter.open = false));
onChange(update);
