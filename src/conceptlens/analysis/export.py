"""Writes a study's LoCEs as a table, or its suspect annotations as a COCO file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from conceptlens.analysis.space import Space, Spaces
from conceptlens.audit import coco_export as suspect_file
from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic
from conceptlens.progress import bar
from conceptlens.store import index, manifest, shards
from conceptlens.store.folder import CACHE, StudyFolder

SUFFIXES = (".parquet", ".csv", ".json")
FIRST_COLUMNS = ["image", "concept", "layer"]
NUMBERS_AT_ONCE = 2**20  # of the vectors in one row group
FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"


def export(
    spaces: Spaces,
    path: Path | str,
    layer: str | None = None,
    *,
    analysis: bool = True,
    top: int | None = None,
) -> Path:
    """The suffix says what is written. A table has every layer by default, and a COCO file the best."""
    path, folder = Path(path), spaces.folder
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ConceptLensError(
            f"Cannot export to {path}. Use .parquet or .csv for the LoCEs, or .json for suspect labels."
        )
    if top is not None and suffix != ".json":
        raise ConceptLensError(
            "--top is for the suspect annotations. Export to a .json file, or leave it out."
        )
    layers = folder.layers if layer is None else [folder.shape(layer).name]
    _check_target(folder, path, suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as temporary:
        if suffix == ".json":
            temporary.write_text(json.dumps(suspect_file.suspect_file(spaces[layer], top)), "utf-8")
        else:
            write = _write_parquet if suffix == ".parquet" else _write_csv
            write(_batches(spaces, layers, analysis), temporary)
    return path


def _check_target(folder: StudyFolder, path: Path, suffix: str) -> None:
    """Labels and a study's own files have these suffixes too, so only an earlier export is replaced."""
    real, source = path.resolve(), folder.data.source
    if (
        real.parent.name in (shards.FOLDER, index.FOLDER, CACHE)
        and (real.parents[1] / manifest.NAME).exists()
    ):
        raise ConceptLensError(f"{real.parent} holds a study's own files. Export to another folder.")
    if source and real == Path(source).resolve():
        raise ConceptLensError(f"{path} is the study's label file. Export to another name.")
    if real.exists() and (not real.is_file() or (real.stat().st_size and not _is_export(real, suffix))):
        raise ConceptLensError(f"{path} exists and is not an earlier export. Delete it, or use another name.")


def _is_export(path: Path, suffix: str) -> bool:
    if suffix == ".parquet":
        with suppress(pa.ArrowException):
            return pq.read_schema(path).names[: len(FIRST_COLUMNS)] == FIRST_COLUMNS
        return False
    header = ",".join(f'"{name}"' for name in FIRST_COLUMNS)
    start = (header if suffix == ".csv" else json.dumps({"info": suspect_file.INFO})[:-1]).encode()
    with path.open("rb") as file:
        return file.read(len(start)) == start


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
    """Null where the fit failed."""
    numbers = np.zeros(len(space), np.int32)
    for label, rows in enumerate(space.members):
        numbers[rows] = space.split(label).labels + 1
    failed = ~space.folder.fits(space.layer).ok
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
