"""Immutable Parquet files of fits: a row per sample, and a column `NUMBER/FIELD` per layer and field."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest

FOLDER = "shards"
OK = "ok"


@dataclass(frozen=True)
class Fits:
    """One layer's results, a row per sample. `filters · activation + bias > 0` is the predicted mask."""

    vectors: np.ndarray  # n × C, the LoCEs
    filters: np.ndarray  # n × C
    bias: np.ndarray
    threshold: np.ndarray  # on the LoCE's own map; it is already part of the bias
    iou: np.ndarray
    control_iou: np.ndarray  # when fitted to another image's mask; NaN outside the control's subsample
    context: np.ndarray  # 1 − cosine of the ordinary and the context-free LoCE; NaN in other studies
    status: np.ndarray  # "ok", "no overlap", "covers everything" or "not finite"

    @property
    def ok(self) -> np.ndarray:
        return self.status == OK


FIELDS = [each.name for each in fields(Fits)]


class DamagedFile(ConceptLensError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged or missing. Run the study's `conceptlens fit` command again: "
            "it refits only what was lost."
        )


def read_table(path: Path, columns: Sequence[str] | None = None, content: bytes | None = None) -> pa.Table:
    source = path if content is None else pa.BufferReader(content)
    try:
        with pq.ParquetFile(source, page_checksum_verification=True) as file:
            table = file.read(columns)
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, PermissionError | MemoryError):
            raise
        raise DamagedFile(path) from error
    if columns and table.num_columns < len(columns):
        raise DamagedFile(path)
    return table


def write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table, file, use_dictionary=False, write_statistics=False, write_page_checksum=True)


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """A column of lists becomes a matrix."""
    values = column.combine_chunks()
    if pa.types.is_fixed_size_list(values.type):
        return values.flatten().to_numpy().reshape(len(values), -1)
    return values.to_numpy(zero_copy_only=False)


def write_shard(study: Path, keys: Sequence[str], layers: Sequence[dict[str, np.ndarray]]) -> None:
    """Stores, for each layer, the arrays of `FIELDS` and the `projections`."""
    columns = {"key": pa.array(keys, pa.string())}
    for number, layer in enumerate(layers):
        for name in [*FIELDS, "projections"]:
            values = layer[name]
            flat = pa.array(values.ravel())
            columns[f"{number}/{name}"] = (
                flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values[0].size)
            )
    write_table(study / FOLDER / f"{digest(*keys)}.parquet", pa.table(columns))


def list_shards(study: Path) -> list[Path]:
    return sorted((study / FOLDER).glob("[!.]*.parquet"))
