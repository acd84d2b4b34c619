"""Writes a study's LoCEs as a table."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from conceptlens.analysis.space import Space, Spaces
from conceptlens.analysis.splits import sub_concept_numbers
from conceptlens.outputs import Output
from conceptlens.progress import bar

FIRST_COLUMNS = ["image", "concept", "layer"]
NUMBERS_AT_ONCE = 2**20  # of the vectors in one row group
FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"


def export_loces(spaces: Spaces, output: Output, layer: str | None, analysis: bool) -> None:
    """Writes Parquet or CSV, by the file's suffix. Without `layer`, the table has every layer."""
    folder = spaces.folder
    layers = folder.layers if layer is None else [folder.shape(layer).name]
    write = _write_parquet if output.suffix == ".parquet" else _write_csv
    with output.writing() as temporary:
        write(_batches(spaces, layers, analysis), temporary)


def _batches(spaces: Spaces, layers: list[str], analysis: bool) -> Iterator[pa.Table]:
    folder = spaces.folder
    names = ["image", "concept", "area", "annotation_ids", "image_id", "path"]
    samples = pa.Table.from_pandas(folder.samples[names], preserve_index=False).replace_schema_metadata()
    with bar("Exporting", len(samples) * len(layers)) as advance:
        for layer in layers:
            fits = folder.fits(layer)
            columns = {
                "image": samples["image"],
                "concept": samples["concept"],
                "layer": pa.repeat(layer, len(samples)),
                "vector": _lists(fits.vectors),
                "filter": _lists(fits.filters),
                "bias": fits.bias,
                "fit_iou": fits.iou,
                "status": pa.array(fits.status, pa.string()),
                **{name: samples[name] for name in names[2:]},
                "id": pa.array(folder.samples["id"], pa.string()),
            }
            if folder.manifest.settings.get("backgrounds"):
                columns["context"] = pa.array(fits.context, from_pandas=True)
            table = pa.table(columns | (_analysed(spaces[layer]) if analysis else {}))
            step = max(1, NUMBERS_AT_ONCE // fits.vectors.shape[1])
            for start in range(0, len(table), step):
                yield (batch := table.slice(start, step))
                advance(len(batch))


def _lists(matrix: np.ndarray) -> pa.Array:
    """Layers differ in their number of channels, so the lists have no fixed length."""
    return pa.LargeListArray.from_arrays(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def _analysed(space: Space) -> dict[str, pa.Array]:
    """Null where the fit failed, or the object is too small for the layer."""
    numbers = sub_concept_numbers(space).astype(np.int32) + 1
    failed = ~space.spaces.usable(space.layer)
    x, y = space.spread(space.coordinates).astype(np.float32).T
    columns = {"sub_concept": space.spread(numbers, 0), "projection_x": x, "projection_y": y}
    return {name: pa.array(values, mask=failed) for name, values in columns.items()}


def _write_parquet(batches: Iterator[pa.Table], path: Path) -> None:
    first = next(batches)
    repeated = [*FIRST_COLUMNS, "status", "path"]
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema, use_dictionary=repeated) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _write_csv(batches: Iterable[pa.Table], path: Path) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            cells = pa.table(
                [_cells(column.combine_chunks()) for column in batch.columns], batch.column_names
            )
            pyarrow.csv.write_csv(cells, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _cells(column: pa.Array) -> pa.Array:
    """Lists become JSON, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if column.type in (pa.string(), pa.large_string()):
        return pc.replace_substring_regex(column, FORMULA, r"'\1", max_replacements=1)
    if not pa.types.is_nested(column.type):
        return column
    if not pa.types.is_floating(column.type.value_type):
        return pa.array([json.dumps(each, ensure_ascii=False) for each in column.to_pylist()])
    numbers = column.flatten()
    texts = pc.if_else(pc.is_finite(numbers), numbers.cast(pa.string()), "null")
    lists = pa.LargeListArray.from_arrays(pc.subtract(column.offsets, column.offsets[0]), texts)
    return pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")
