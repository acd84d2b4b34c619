// The concepts behind an error, for the drawer. report/explanations.py writes the data.
import { data } from "data.js";
import { element, fixed } from "dom.js";
import { paintMap } from "paint.js";

const LEAST = 20; // of 99: below this, a cell stays dark

function reason(row, target, { concept, attribution, map }) {
  const { name, crops } = data.explained.concepts[concept];
  const title = name ?? `concept ${concept}`;
  const canvas = element("canvas", { role: "img", ariaLabel: `Where ${title} acts` });
  const values = map.flat().map(value => 128 + value - LEAST);
  paintMap(canvas, row, 300, { width: map[0].length, height: map.length, values });
  return element("div.portrait.reason", {}, canvas,
    element("div", {},
      element("p", {}, element("b", {}, title), name && element("span.muted", {}, ` #${concept}`)),
      element("p", {}, `${attribution > 0 ? "for" : "against"} ${target}, by ${fixed(Math.abs(attribution))}`),
      crops.map(src => element("img", { src, alt: `${title} in another image` }))));
}

/** Nothing, unless this sample's error has been explained. */
export function reasons(row) {
  const error = data.explained?.errors[row];
  if (!error) return [];
  return [
    element("h3", { id: "reasons" }, error.question),
    element("p.small.muted", {},
      `The concepts of ${data.explained.layer} that move this prediction most, in logits. Beside the place where `,
      "each acts are the crops that show it best."),
    ...error.reasons.map(each => reason(row, error.target, each)),
  ];
}
