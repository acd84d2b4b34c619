// The study's data, as payload.py writes it. A sample is known by its row, a concept and a layer by their number.
import { one } from "dom.js";

export const data = JSON.parse(one("#data").textContent);

const places = rows => new Map(rows.map((row, place) => [row, place]));
const samplePlaces = places(data.samples.row);
const picturePlaces = places(data.pictures.map(picture => picture.row));

export const conceptOf = row => data.samples.concept[samplePlaces.get(row)];
export const pictureOf = row => data.pictures[picturePlaces.get(row)];
export const rowsOf = concept => data.samples.row.filter((_, place) => data.samples.concept[place] === concept);
export const bySize = data.concepts.map((_, concept) => concept).sort((a, b) => data.counts[b] - data.counts[a]);

/** All that is known of a sample in a layer. */
export function sample(row, layer) {
  const place = samplePlaces.get(row);
  const [suggested, score, likely] = data.suggestions[row] ?? [];
  return {
    image: data.samples.image[place],
    concept: data.concepts[data.samples.concept[place]],
    ids: data.samples.ids[place], // a JSON list, left as text because an id may exceed a JavaScript number
    area: data.samples.area[place],
    iou: layer.iou[place],
    context: layer.context?.[place],
    group: layer.groups[layer.group[place]],
    status: layer.failures[row] ?? "ok",
    suggested,
    score,
    likely,
  };
}

/** Pairs of row and distance, nearest first; undefined if this file does not hold them. */
export function neighbours(row, layer) {
  const { of, rows, distances } = layer.neighbours;
  const place = of.indexOf(row);
  return rows[place]?.map((other, rank) => [other, distances[place][rank]]).filter(([other]) => other >= 0);
}

/** The sample's map on the layer's grid, a byte a cell, 128 at the threshold. */
export function projection(row, layer) {
  const { width, height, cells } = layer.projections;
  layer.projections.bytes ??= atob(cells);
  const start = picturePlaces.get(row) * width * height;
  const values = Uint8Array.from(layer.projections.bytes.slice(start, start + width * height), byte => byte.charCodeAt(0));
  return { width, height, values };
}

/** Pairs of concept and count, commonest first. */
export function composition(rows) {
  const counts = new Map();
  for (const concept of rows.map(conceptOf)) counts.set(concept, (counts.get(concept) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}
