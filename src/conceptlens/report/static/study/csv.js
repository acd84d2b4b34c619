// Downloads samples as CSV.
import { sample } from "data.js";
import { element } from "dom.js";
import { OUTCOME_COLUMNS, outcomeCells } from "outcomes.js";

const COLUMNS = ["image", "concept", "annotation_ids", "area", "layer", "fit_iou", "status", "sub_concept", "suggested", "score"];

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^(\s*[=+\-@]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

export function saveFile(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function saveCsv(name, columns, lines) {
  // The byte-order mark tells Excel that this is UTF-8.
  const text = "\ufeff" + [columns, ...lines.map(line => line.map(cell))].map(line => line.join(",") + "\r\n").join("");
  saveFile(name, "text/csv", text);
}

export function download(rows, layer) {
  saveCsv("selection.csv", [...COLUMNS, ...OUTCOME_COLUMNS], rows.map(row => {
    const each = sample(row, layer);
    const own = [each.image, each.concept, each.ids, each.area, layer.name, each.iou, each.status, each.group, each.suggested, each.score];
    return [...own, ...outcomeCells(row)];
  }));
}
