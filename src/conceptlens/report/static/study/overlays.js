// What is drawn over the map's points: names, and the ellipses of Gaussian mixtures.
import { MUTED } from "chart.js";
import { passes } from "state.js";

const NAMES = 40;
const RADIUS = 28; // in pixels: what counts as near a name

function range(values) {
  return Math.max(...values) - Math.min(...values) || 1;
}

/** Where to write each set's name: at its densest spot, if it leads there and no other name is in the way. */
export function names(sets, everyPoint, { clientWidth, clientHeight }) {
  const across = clientWidth / range(everyPoint.map(point => point.x));
  const up = clientHeight / range(everyPoint.map(point => point.y));
  const near = (points, at) => points.filter(({ x, y }) => Math.hypot((x - at.x) * across, (y - at.y) * up) < RADIUS).length;
  const shown = sets.flatMap(set => set.points);
  const spots = sets.filter(set => set.points.length).map(({ name, points }) => {
    const candidates = points.slice(0, 100).map(point => {
      const own = near(points, point);
      return { name, x: point.x, y: point.y, own, share: own / near(shown, point) };
    });
    return candidates.reduce((a, b) => (b.own * b.share > a.own * a.share ? b : a));
  });
  const placed = [];
  const clash = (a, b) => Math.abs(a.y - b.y) * up < 18
    && Math.abs(a.x - b.x) * across < 4 * (Math.min(a.name.length, 24) + Math.min(b.name.length, 24)) + 6;
  for (const spot of spots.sort((a, b) => b.own - a.own)) {
    const leads = sets.length <= 10 || (spot.own >= 4 && spot.share >= 0.25);
    if (leads && placed.length < NAMES && !placed.some(other => clash(spot, other))) placed.push(spot);
  }
  return placed;
}

function ring({ x, y, major, minor, angle }) {
  const cos = Math.cos(angle * Math.PI / 180), sin = Math.sin(angle * Math.PI / 180);
  const corners = Array.from({ length: 48 }, (_, step) => {
    const along = major * Math.cos(step * Math.PI / 24), aside = minor * Math.sin(step * Math.PI / 24);
    return `${(x + along * cos - aside * sin).toFixed(4)},${(y + along * sin + aside * cos).toFixed(4)}`;
  });
  return `M${corners.join("L")}Z`;
}

/** Plotly shapes of the 1σ ellipses. `kind` is "none", "concept" or "joint". */
export function ellipses(components, kind, colourOf) {
  const wanted = ({ concept }) => (concept < 0 ? kind === "joint" : kind === "concept" && passes(concept));
  return components.filter(wanted).map(each => {
    const color = each.concept < 0 ? MUTED : colourOf(each.concept);
    return { type: "path", path: ring(each), layer: "below", line: { color, width: 1.5 }, fillcolor: `${color}22` };
  });
}
