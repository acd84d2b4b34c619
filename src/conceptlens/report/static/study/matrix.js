// The matrix of overlap or separation between concepts.
import { draw, explain, label } from "chart.js";
import { conceptOf, data } from "data.js";
import { counted, fixed, one, percent } from "dom.js";
import { showGallery } from "drawer.js";
import { currentLayer, state } from "state.js";

const FEW = 24;
const SHADES = [[0, "#f7f9fc"], [0.35, "#a9cdea"], [0.7, "#2f7fc1"], [1, "#0b2f57"]];
const CAPTIONS = {
  overlap: "Of the row's samples, the share that is nearer to the column's concept than to their own. Click a cell for the confused pairs.",
  separation: "The gap between two concepts against their joint spread. Dark cells touch. Click a cell for the confused pairs.",
};
const node = one("#matrix");

/** Places in the matrix of the concepts to show. A single chosen concept comes with its rivals. */
function shownPlaces({ order, ranked, overlap }) {
  const places = order.map((_, place) => place);
  const chosen = places.filter(place => state.concepts.has(order[place]));
  if (chosen.length === 1) {
    const tie = place => (place === chosen[0] ? Infinity : overlap[chosen[0]][place] + overlap[place][chosen[0]]);
    return places.sort((a, b) => tie(b) - tie(a)).slice(0, 10);
  }
  if (state.concepts.size) return chosen;
  return one("#matrix-all").checked ? places : places.filter(place => ranked.indexOf(order[place]) < FEW);
}

function sentence(matrix, row, column, name) {
  const [own, other] = [row, column].map(place => name(data.concepts[matrix.order[place]]));
  const share = matrix.overlap[row][column];
  if (share === null) return [`${own} has too few samples to measure its overlap.`];
  return [
    `${percent(share)} of ${own} (${counted(data.counts[matrix.order[row]], "sample")}) is nearer to ${other} than to its own.`,
    `Shuffled labels give ${percent(matrix.control[row][column])}. Separation is ${fixed(matrix.separation[row][column])}.`,
  ];
}

function showPairs(matrix, row, column) {
  const [own, other] = [matrix.order[row], matrix.order[column]];
  const pairs = matrix.pairs.filter(([a, b]) => conceptOf(a) === own && conceptOf(b) === other);
  const remark = pairs.length ? "The clearest pairs:" : matrix.overlap[row][column] ? "The pairs of so weak a cell are not in this file." : "";
  showGallery({ title: `${data.concepts[own]} → ${data.concepts[other]}`, text: [...sentence(matrix, row, column, String), remark].join(" "), pairs });
}

export function drawChart() {
  const { matrix } = currentLayer(), measure = one("#matrix-measure").value;
  const places = shownPlaces(matrix), count = places.length;
  one("#matrix-all-label").hidden = matrix.order.length <= FEW || state.concepts.size > 0;
  one("#matrix-all-label span").textContent =
    `${matrix.order.length < data.concepts.length ? "" : "All "}${matrix.order.length} concepts, not only the ${FEW} most confused`;
  one("#matrix-caption").textContent = CAPTIONS[measure];
  if (count < 2) return explain(node, `The matrix needs two of its ${counted(matrix.order.length, "concept")}.`);

  const cells = value => places.map(row => places.map(column => (row === column ? null : value(row, column))));
  const overlap = measure === "overlap";
  const trace = {
    type: "heatmap",
    z: cells((row, column) => matrix[measure][row][column]),
    hovertext: cells((row, column) => sentence(matrix, row, column, label).join("<br>")),
    hoverinfo: "text",
    hoverongaps: false,
    colorscale: SHADES,
    reversescale: !overlap,
    xgap: 1,
    ygap: 1,
    colorbar: { thickness: 10, outlinewidth: 0, lenmode: "pixels", len: 160, y: 1, yanchor: "top", tickformat: overlap ? ".0%" : ".2f" },
    ...(overlap && { zmin: 0, zmax: 1 }),
    ...(count <= 12 && { texttemplate: overlap ? "%{z:.0%}" : "%{z:.2f}" }),
  };
  const cell = Math.max(12, Math.min(52, 420 / count));
  const axis = {
    tickvals: places.map((_, place) => place),
    ticktext: places.map(place => label(data.concepts[matrix.order[place]], 18)),
    tickfont: { size: count > 40 ? 10 : 12 },
    ticks: "", ticklabelstandoff: 4, showgrid: false, zeroline: false, automargin: true, fixedrange: true,
  };
  // With many concepts, the chart keeps its cells legible and scrolls sideways.
  node.style.width = count * cell + 170 > node.parentNode.clientWidth ? `${count * cell + 170}px` : "";
  const layout = {
    height: count * cell + 100,
    margin: { l: 60, r: 0, t: 60, b: 4 },
    xaxis: { ...axis, side: "top", tickangle: count > 40 ? -90 : -45 },
    yaxis: { ...axis, autorange: "reversed" },
  };
  draw(node, [trace], layout, {
    events: { plotly_click: ({ points: [{ x, y }] }) => x !== y && showPairs(matrix, places[y], places[x]) },
  });
}

one("#matrix-measure").onchange = one("#matrix-all").onchange = drawChart;
