// Downloads samples as CSV.
import { sample } from "data.js";
import { element } from "dom.js";

const COLUMNS = ["image", "concept", "annotation_ids", "area", "layer", "fit_iou", "status", "sub_concept", "suggested", "score"];

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^(\s*[=+\-@]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

export function download(rows, layer) {
  const lines = rows.map(row => sample(row, layer)).map(each => [
    each.image, each.concept, each.ids, each.area, layer.name, each.iou, each.status, each.group, each.suggested, each.score,
  ].map(cell));
  // The byte-order mark tells Excel that this is UTF-8.
  const text = "\ufeff" + [COLUMNS, ...lines].map(line => line.join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
