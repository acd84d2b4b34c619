// What the charts share: Plotly, a common look, and labels that stay text.
import { data } from "data.js";
import { element, one } from "dom.js";

// The same order as in palette.py.
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"];
const GLYPHS = "●■◆▲▼✚✖★";

export const INK = "#17212e";
export const MUTED = "#586577";
export const BARE_AXIS = { visible: false, fixedrange: true };

/** The look of the n-th of several things. Each of the first 80 has its own pair of colour and symbol. */
export function look(number) {
  const count = data.colours.length, shape = (number % count + Math.floor(number / count)) % SYMBOLS.length;
  return { colour: data.colours[number % count], symbol: SYMBOLS[shape], glyph: GLYPHS[shape] };
}

/** Plotly reads tags and entities in its labels, so every name goes through this. */
export function label(text, longest = 60) {
  const letters = [...text];
  const short = letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function plotly() {
  if (!window.Plotly) document.head.append(element("script", { text: one("#plotly").textContent }));
  return window.Plotly;
}

/** Draws anew. `events` maps Plotly's event names to handlers, and `tools` names the buttons. */
export function draw(node, traces, layout, { events = {}, tools = null } = {}) {
  clear(node);
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#c5cdd8", font: { color: INK }, align: "left" },
    modebar: { color: MUTED, activecolor: "#0a62a9", bgcolor: "#fffc" },
    paper_bgcolor: "#fff",
    plot_bgcolor: "#fff",
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
  };
  const config = { responsive: true, displaylogo: false, showTips: false, scrollZoom: Boolean(tools), typesetMath: false, displayModeBar: Boolean(tools), modeBarButtons: tools ? [tools] : false };
  if (layout.height) node.style.height = `${layout.height}px`;
  plotly().newPlot(node, traces, { ...common, ...layout }, config);
  for (const [name, handler] of Object.entries(events)) node.on(name, handler);
}

/** Says why there is no chart. */
export function explain(node, text) {
  clear(node);
  node.append(element("p.empty", {}, text));
}

function clear(node) {
  window.Plotly?.purge(node);
  node.style.height = "";
  node.replaceChildren();
}
