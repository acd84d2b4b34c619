"""The tables that say which images, annotations and samples are current.

A fit that no sample's key names is retired.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from conceptlens.files import digest
from conceptlens.store.shards import read_table, write_table

FOLDER = "index"
SCHEMAS = {
    "images": pa.schema(
        {
            "image": pa.string(),
            "image_id": pa.string(),
            "path": pa.string(),
            "digest": pa.string(),
            "upright": pa.bool_(),
            "height": pa.int32(),
            "width": pa.int32(),
            "input_height": pa.int32(),  # at which the model got it
            "input_width": pa.int32(),
            "split": pa.string(),
            "void": pa.binary(),
        }
    ),
    "samples": pa.schema(
        {
            "key": pa.string(),  # of all that decides the fit
            "id": pa.string(),  # of the image, the concept and the mask alone
            "image": pa.string(),
            "path": pa.string(),
            "digest": pa.string(),
            "image_id": pa.string(),
            "upright": pa.bool_(),
            "height": pa.int32(),
            "width": pa.int32(),
            "concept": pa.string(),
            "annotation_ids": pa.list_(pa.string()),
            "area": pa.float64(),
            "box": pa.list_(pa.int32()),  # x0, y0, x1, y1 in pixels, the ends excluded
            "mask": pa.binary(),
            "void": pa.binary(),
            "from_box": pa.bool_(),
        }
    ),
    "regions": pa.schema(
        {
            "key": pa.string(),
            "image": pa.string(),
            "image_id": pa.string(),
            "height": pa.int32(),
            "width": pa.int32(),
            "concept": pa.string(),
            "annotation_id": pa.string(),
            "area": pa.float64(),
            "box": pa.list_(pa.float64()),  # the label file's own, where it gives one
            "mask": pa.binary(),
            "crowd": pa.bool_(),
            "difficult": pa.bool_(),
            "from_box": pa.bool_(),
        }
    ),
}
IDS = ("image_id", "annotation_id", "annotation_ids")
WHOLE_NUMBER = r"^(0|-?[1-9][0-9]{0,17})$"


def _table(rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    rest = iter(rows)
    parts = iter(lambda: list(islice(rest, 8192)), [])
    return pa.Table.from_batches((pa.RecordBatch.from_pylist(part, schema) for part in parts), schema)


def write_index(study: Path, tables: Mapping[str, Iterable[Mapping[str, Any]]]) -> str:
    """Writes the rows of each table, and returns the name that their content gives them."""
    built = {kind: _table(rows, SCHEMAS[kind]) for kind, rows in tables.items()}
    name = digest(*(memoryview(part.serialize()) for table in built.values() for part in table.to_batches()))
    for kind, table in built.items():
        write_table(index_path(study, name, kind), table)
    return name


def index_path(study: Path, name: str, kind: str) -> Path:
    return study / FOLDER / f"{name}.{kind}.parquet"


def read_index(study: Path, name: str, kind: str, content: bytes | None = None) -> pd.DataFrame:
    """Ids come back as numbers if all of a column's are numbers. `content` is the file's, if already read."""
    table = read_table(index_path(study, name, kind), content=content)
    for column in set(IDS) & set(table.column_names):
        ids = table[column]
        nested = pa.types.is_list(ids.type)
        flat = pc.list_flatten(ids) if nested else ids
        if pc.all(pc.match_substring_regex(flat, WHOLE_NUMBER), skip_nulls=False).as_py():
            numbers = ids.cast(pa.list_(pa.int64()) if nested else pa.int64())
            table = table.set_column(table.column_names.index(column), column, numbers)
    return table.to_pandas()
