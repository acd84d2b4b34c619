// Starts the report: paints the tiles, draws the open view's chart, and says what a click does.
import { saveCsv } from "csv.js";
import { data, rowsOf } from "data.js";
import { all } from "dom.js";
import { showGallery, showSample } from "drawer.js";
import { follow } from "routes.js";
import { change, onChange, state } from "state.js";
import { sortBy } from "tables.js";
import { watch } from "tiles.js";

const CLICKS = {
  // A notebook shows the report in a frame without an address of its own, where a plain link would leave it.
  "a[href^='#']": (node, event) => {
    event.preventDefault();
    location.hash = node.getAttribute("href");
  },
  ".tile": node => showSample(Number(node.dataset.row), Boolean(node.closest("#drawer"))),
  "[data-rows]": node => {
    const { title, rows, total } = node.dataset, predicted = Boolean(node.closest("[data-predictions]"));
    showGallery({ title, rows: rows.split(" ").map(Number), total: Number(total), predicted });
  },
  "[data-concept]": ({ dataset: { concept } }) => showGallery({ title: data.concepts[concept], rows: rowsOf(Number(concept)), total: data.counts[concept] }),
  "[data-false-detections]": () => saveCsv("false-detections.csv", data.errors.falseDetections.columns, data.errors.falseDetections.lines),
  ".sort": node => sortBy(node.parentNode),
};

addEventListener("click", event => {
  const [selector, act] = Object.entries(CLICKS).find(([each]) => event.target.closest(each)) ?? [];
  if (!act) return;
  const evidence = event.target.closest("[data-in-layer]");
  if (evidence) change({ layer: Number(evidence.dataset.inLayer) });
  act(event.target.closest(selector), event);
});

// `charts` holds, by view, the function that draws its chart.
export function start(charts) {
  onChange(() => charts[state.view]?.());
  all(".tile").forEach(watch);
  follow();
  document.body.dataset.ready = "";
}
