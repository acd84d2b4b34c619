// The drawer's page for one sample: its mask, its projection and its nearest neighbours.
import { download } from "csv.js";
import { data, neighbours, pictureOf, sample } from "data.js";
import { element, fixed, percent } from "dom.js";
import { outcomeFacts, predictionCaption } from "outcomes.js";
import { paintCloseUp, paintScene } from "paint.js";
import { reasons } from "reasons.js";
import { tile } from "tiles.js";

function figure(id, caption, paint) {
  const canvas = element("canvas", { id, role: "img", ariaLabel: caption });
  paint(canvas);
  return element("figure", {}, canvas, element("figcaption.small.muted", {}, caption));
}

function pictures(row, layer, { iou }) {
  if (!pictureOf(row)) return null;
  const caption = predictionCaption(row);
  return element("div.views", {},
    caption && figure("prediction", caption, canvas => paintScene(canvas, row, 800, null, true)),
    figure("mask", "Mask", canvas => paintScene(canvas, row, 420)),
    figure("projection", `Projection, IoU ${fixed(iou)}`, canvas => paintScene(canvas, row, 420, layer)));
}

function facts(row, layer, { ids, area, group, context, status, suggested, score, likely }) {
  const lines = [
    ...outcomeFacts(row),
    ["Annotation ids", ids.length > 90 ? `${ids.slice(1, 80)}…` : ids.slice(1, -1)],
    ["Size", `${percent(area)} of the image`],
    ["Layer", layer.name],
    status !== "ok" && ["Fit failed", status],
    group && ["Sub-concept", group],
    context != null && ["Context score", fixed(context)],
    suggested && ["Looks like", `${suggested} (score ${fixed(score)}${likely ? ", the label is probably wrong" : ""})`],
  ].filter(Boolean);
  return element("div.small", {}, lines.map(([name, value]) => element("p", {}, element("span.muted", {}, `${name}: `), value)));
}

function nearest(row, layer) {
  const found = neighbours(row, layer);
  if (!found) return element("p.muted", {}, "They are not in this file. The command “conceptlens similar” finds them.");
  if (!found.length) return element("p.muted", {}, "This sample has no neighbours in this layer.");
  const tiles = found.map(([other, distance]) => tile(other, `${fixed(distance)} ${sample(other, layer).concept}`));
  return element("div.gallery", { id: "neighbours" }, tiles);
}

export function samplePage(row, layer) {
  const known = sample(row, layer);
  const closeUp = element("canvas", { role: "img", ariaLabel: "Close-up" });
  paintCloseUp(closeUp, row, 300, true);
  return [
    element("div.spread", {},
      element("div", {}, element("h2", {}, known.concept), element("p.small.muted", {}, known.image)),
      element("button.link", { onclick: () => download([row], layer) }, "Download CSV")),
    element("div.portrait", {}, closeUp, facts(row, layer, known)),
    ...reasons(row),
    pictures(row, layer, known),
    element("h3", {}, `Nearest neighbours, by ${data.distance} distance`),
    nearest(row, layer),
  ];
}
