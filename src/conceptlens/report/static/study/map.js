// The UMAP map of the samples.
import { INK, draw, explain, label, look } from "chart.js";
import { bySize, conceptOf, data, pictureOf, sample } from "data.js";
import { counted, element, one, percent, whole } from "dom.js";
import { showGallery, showSample } from "drawer.js";
import { ellipses, names } from "overlays.js";
import { paintScene } from "paint.js";
import { currentLayer, passes, state, toggleConcept } from "state.js";

const node = one("#map"), preview = one("#preview");
const SCALES = {
  area: { title: "Share of<br>the image", of: each => Math.log10(each.area || 1e-6), ticks: { tickvals: [-4, -3, -2, -1, 0], ticktext: ["0.01%", "0.1%", "1%", "10%", "100%"] } },
  iou: { title: "Fit IoU", of: each => each.iou },
  context: { title: "Context<br>score", of: each => each.context },
};

function axis(values) {
  const low = Math.min(...values), high = Math.max(...values), margin = 0.06 * (high - low) || 1;
  return { visible: false, range: [low - margin, high + margin] };
}

function scatter(points, marker) {
  return {
    type: "scatter",
    mode: "markers",
    x: points.map(point => point.x),
    y: points.map(point => point.y),
    customdata: points.map(point => point.row),
    hoverinfo: "none",
    marker: { size: currentLayer().map.rows.length > 1000 ? 6.5 : 9, opacity: 0.85, ...marker },
  };
}

/** The points that pass the filter, in named sets with a look each. */
function sets(points, by) {
  const layer = currentLayer();
  const keys = by === "group" ? layer.groups : bySize.filter(passes);
  const groups = new Map(keys.map(key => [key, []]));
  for (const point of points) groups.get(by === "group" ? sample(point.row, layer).group : point.concept)?.push(point);
  return [...groups]
    .filter(([, members]) => by !== "group" || members.length)
    .map(([key, members], number) => ({ key, name: by === "group" ? key : data.concepts[key], points: members, ...look(number) }));
}

function scaled(points, { title, of, ticks }) {
  const colorbar = { title: { text: title }, thickness: 10, len: 0.5, outlinewidth: 0, ...ticks };
  return scatter(points, { color: points.map(point => of(sample(point.row, currentLayer()))), colorscale: "Viridis", colorbar });
}

function legendEntry({ name, colour = data.grey, glyph = "●" }, count, properties) {
  const mark = element("i", {}, glyph);
  mark.style.color = colour;
  return element("button", { title: name, ...properties }, mark, element("span", {}, name), element("small", {}, whole(count)));
}

function drawLegend(coloured, by) {
  const looks = new Map(by === "concept" ? coloured.map(set => [set.key, set]) : []);
  const entries = by === "group"
    ? coloured.map(set => legendEntry(set, set.points.length, { onclick: () => showGallery({ title: set.name, rows: set.points.map(point => point.row) }) }))
    : bySize.map(concept => legendEntry(looks.get(concept) ?? { name: data.concepts[concept] }, data.counts[concept], {
      ariaPressed: state.concepts.has(concept),
      onclick: () => toggleConcept(concept),
    }));
  one("#legend").replaceChildren(...(entries.length ? entries : ["No sub-concepts here."]));
}

function showPreview({ points: [{ customdata: row }], event }) {
  const { concept, group, image, area } = sample(row, currentLayer());
  const canvas = pictureOf(row) && element("canvas");
  if (canvas) paintScene(canvas, row, 520);
  preview.replaceChildren(element("div", {}, canvas, element("b", {}, group ?? concept), element("small", {}, `${image} · ${percent(area)} of the image`)));
  preview.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = preview;
  preview.style.left = `${event.clientX + (event.clientX + width + 40 > innerWidth ? -width - 18 : 18)}px`;
  preview.style.top = `${Math.max(8, Math.min(event.clientY - height / 2, innerHeight - height - 8))}px`;
}

function showSelection(selection) {
  const rows = (selection?.points ?? []).map(point => point.customdata).filter(row => passes(conceptOf(row)));
  const text = !data.whole && "The map is a sample of the study, and so is this selection.";
  if (rows.length) showGallery({ title: "Selected on the map", text, rows });
}

export function drawChart() {
  const { map } = currentLayer(), by = one("#map-colour").value;
  const points = map.rows.map((row, place) => ({ row, concept: conceptOf(row), x: map.x[place], y: map.y[place] }));
  const chosen = points.filter(point => passes(point.concept));
  const coloured = sets(chosen, by);
  const total = data.counts.reduce((sum, count, concept) => sum + count * passes(concept), 0);
  one("#map-count").textContent = `${chosen.length < total ? `${whole(chosen.length)} of ` : ""}${counted(total, "sample")}`;
  drawLegend(coloured, by);
  if (!points.length) return explain(node, "There is no map: too few fits succeeded in this layer.");

  const traces = [
    { ...scatter(points.filter(point => !passes(point.concept)), { color: data.grey, size: 4, opacity: 0.6 }), hoverinfo: "skip" },
    ...(by === "group" ? [scatter(chosen.filter(point => !sample(point.row, currentLayer()).group), { color: data.grey })] : []),
    ...(by in SCALES ? [scaled(chosen, SCALES[by])] : coloured.map(set => scatter(set.points, { color: set.colour, symbol: set.symbol }))),
  ];
  const looks = new Map(coloured.map(set => [set.key, set.colour]));
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    xaxis: axis(map.x),
    yaxis: axis(map.y),
    dragmode: "lasso",
    shapes: ellipses(map.ellipses, one("#map-ellipses").value, concept => (by === "concept" ? looks.get(concept) : INK)),
    annotations: names(coloured, points, node).map(({ name, x, y }) => ({
      text: `<b>${label(name, 24)}</b>`, x, y, showarrow: false, bgcolor: "rgba(255,255,255,0.75)", borderpad: 0, yshift: 13,
    })),
  };
  draw(node, traces, layout, {
    tools: ["lasso2d", "zoom2d", "pan2d", "resetScale2d"],
    events: {
      plotly_hover: showPreview,
      plotly_unhover: () => (preview.hidden = true),
      plotly_click: ({ points: [point] }) => showSample(point.customdata),
      plotly_selected: showSelection,
    },
  });
}

one("#map-colour").onchange = one("#map-ellipses").onchange = drawChart;
node.addEventListener("mouseleave", () => (preview.hidden = true));
