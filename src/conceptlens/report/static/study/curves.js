// Precision against the number of neighbours, a curve for each layer.
import { MUTED, draw, explain, label, look } from "chart.js";
import { data } from "data.js";
import { one } from "dom.js";

function curve({ name, curves: { k, precision, precision_low: low, precision_high: high } }, number) {
  const { colour, symbol } = look(number);
  const band = { x: [...k, ...k.toReversed()], y: [...high, ...low.toReversed()], fill: "toself", fillcolor: `${colour}22` };
  return [
    { ...band, mode: "none", hoverinfo: "skip", showlegend: false },
    { x: k, y: precision, name: label(name, 40), mode: "lines+markers", line: { color: colour }, marker: { symbol, size: 6 } },
  ];
}

export function drawChart() {
  const { k, precision, precision_control: chance } = data.layers[data.best].curves;
  if (!precision?.some(value => value !== null)) return explain(one("#curves"), "No concept has two fitted samples, so there is nothing to retrieve.");
  const control = { x: k, y: chance, name: "chance", mode: "lines", line: { color: MUTED, dash: "dot" } };
  const axis = { fixedrange: true, gridcolor: "#eef1f5", zeroline: false };
  draw(one("#curves"), [...data.layers.flatMap(curve), control], {
    height: 290,
    margin: { l: 48, r: 8, t: 8, b: 40 },
    showlegend: true,
    hovermode: "x unified",
    xaxis: { ...axis, title: { text: "k" } },
    yaxis: { ...axis, title: { text: "Precision@k" }, rangemode: "tozero", hoverformat: ".2f" },
  });
}
