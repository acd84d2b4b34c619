// The dendrogram down to its clusters, each with a bar of the concepts that it holds.
import { BARE_AXIS, INK, MUTED, draw, explain, label, look } from "chart.js";
import { bySize, composition, conceptOf, data } from "data.js";
import { counted, one, percent, whole } from "dom.js";
import { showGallery } from "drawer.js";
import { currentLayer, passes } from "state.js";

const PARTS = 4; // concepts named in a bar
const ROW = 24;
const node = one("#tree");

function describe(branch) {
  const parts = branch.parts.slice(0, 6).map(([concept, count]) => `${label(data.concepts[concept])} ${percent(count / branch.size)}`);
  return [`<b>${counted(branch.size, "sample")}</b>`, ...parts].join("<br>");
}

/** Each node with its members and place. The clusters come first, one to a line. */
function place({ rows, nodes }) {
  // The empty stretch below the lowest branch is cut off.
  const heights = nodes.filter(each => each.children.length).map(each => each.height);
  const floor = Math.max(0, Math.min(...heights) - 0.06 * Math.max(...heights));
  const branches = [];
  for (const { start, size, height, children } of nodes) {
    const members = rows.slice(start, start + size), below = children.map(child => branches[child]);
    const y = below.length ? (below[0].y + below[1].y) / 2 : branches.length;
    branches.push({ number: branches.length, members, size, below, y, x: below.length ? height - floor : 0, parts: composition(members) });
  }
  return branches;
}

function lines(branches) {
  const corners = branches.filter(branch => branch.below.length).flatMap(({ x, below: [a, b] }) =>
    [[a.x, a.y], [x, a.y], [x, b.y], [b.x, b.y], [null, null]]);
  return { type: "scatter", mode: "lines", x: corners.map(([x]) => x), y: corners.map(([, y]) => y), line: { color: "#8b97a7", width: 1.3 }, hoverinfo: "skip" };
}

/** A dot on each node, and unseen ones along the line that leads to it, so that all of a branch can be clicked. */
function targets(branches) {
  const step = branches.at(-1).x / 30 || 1;
  const along = branches.flatMap(parent => parent.below.flatMap(branch =>
    Array.from({ length: Math.floor((parent.x - branch.x) / step - 0.5) }, (_, at) => ({ branch, x: branch.x + (at + 1) * step, size: 0 }))));
  const dots = [...along, ...branches.map(branch => ({ branch, x: branch.x, size: 7 }))];
  return {
    type: "scatter",
    mode: "markers",
    x: dots.map(dot => dot.x),
    y: dots.map(dot => dot.branch.y),
    customdata: dots.map(dot => dot.branch.number),
    hovertext: dots.map(dot => describe(dot.branch)),
    hoverinfo: "text",
    marker: { size: dots.map(dot => dot.size), color: MUTED, opacity: 1, line: { width: 0 } },
  };
}

function bars(clusters) {
  const colours = new Map(bySize.filter(passes).map((concept, number) => [concept, look(number).colour]));
  const room = node.clientWidth * 0.62 / 6.5; // letters in a whole bar
  const parts = clusters.flatMap(cluster => {
    const named = cluster.parts.filter(([concept]) => passes(concept)).slice(0, PARTS);
    const rest = cluster.size - named.reduce((sum, [, count]) => sum + count, 0);
    let base = 0;
    return [...named, [null, rest]].filter(([, count]) => count).map(([concept, count]) => {
      const share = count / cluster.size, letters = Math.floor(share * room) - 1;
      const name = concept === null ? "others" : data.concepts[concept];
      const text = letters < Math.min(name.length, 6) ? "" : label(name, letters);
      base += share;
      return { cluster, share, base: base - share, text, colour: concept === null ? "#eef1f5" : `${colours.get(concept)}66` };
    });
  });
  return {
    type: "bar",
    orientation: "h",
    xaxis: "x2",
    x: parts.map(part => part.share),
    y: parts.map(part => part.cluster.y),
    base: parts.map(part => part.base),
    width: 0.84,
    text: parts.map(part => part.text),
    textposition: "inside",
    insidetextanchor: "start",
    textangle: 0,
    textfont: { color: INK },
    marker: { color: parts.map(part => part.colour), line: { color: "#fff", width: 1 } },
    customdata: parts.map(part => part.cluster.number),
    hovertext: parts.map(part => describe(part.cluster)),
    hoverinfo: "text",
  };
}

export function drawChart() {
  const { tree } = currentLayer();
  if (!tree) return explain(node, "There is no tree: fewer than two fits succeeded in this layer.");
  const branches = place(tree), clusters = branches.filter(branch => !branch.below.length);
  const top = branches.at(-1).x || 1;
  const layout = {
    height: ROW * clusters.length + 30,
    margin: { l: 0, r: 50, t: 24, b: 4 },
    barmode: "overlay",
    xaxis: { ...BARE_AXIS, domain: [0, 0.3], range: [1.03 * top, -0.02 * top] },
    xaxis2: { ...BARE_AXIS, domain: [0.305, 1], range: [0, 1] },
    yaxis: {
      anchor: "x2", side: "right", range: [clusters.length - 0.5, -0.5], fixedrange: true, showgrid: false, zeroline: false,
      tickvals: clusters.map(cluster => cluster.y), ticktext: clusters.map(cluster => whole(cluster.size)), tickfont: { color: MUTED }, ticklabelstandoff: 8,
    },
    annotations: [{ text: "Samples", xref: "paper", yref: "paper", x: 1, y: 1, xanchor: "left", yanchor: "bottom", showarrow: false, font: { color: MUTED, size: 11 } }],
  };
  const showMembers = ({ points: [{ customdata }] }) => {
    const { members, below } = branches[customdata];
    showGallery({ title: below.length ? "A branch of the tree" : "A cluster of the tree", rows: members.filter(row => passes(conceptOf(row))) });
  };
  draw(node, [lines(branches), targets(branches), bars(clusters)], layout, { events: { plotly_click: showMembers } });
}
