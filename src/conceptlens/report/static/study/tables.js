// Sorts a table by a column: by `data-value` where the cells have one, and by their text otherwise.
import { all } from "dom.js";

export function sortBy(header) {
  const table = header.closest("table"), body = table.tBodies[0];
  const cell = line => line.cells[header.cellIndex];
  const numeric = "value" in cell(body.rows[0]).dataset;
  const sign = header.ariaSort ? (header.ariaSort === "ascending" ? -1 : 1) : numeric ? -1 : 1;
  const key = line => (numeric ? parseFloat(cell(line).dataset.value) : cell(line).textContent.trim());
  const missing = value => value === "" || Number.isNaN(value);
  const compare = (a, b) => missing(a) - missing(b) || sign * (numeric ? a - b : a.localeCompare(b));
  body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
  for (const other of all("th", table.tHead)) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}
