"""Reads a finished study."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data.dataset import Rle
from conceptlens.data.image_file import ImageFile
from conceptlens.data.intensity import PixelFormat
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.files import atomic, digest
from conceptlens.outputs import Output
from conceptlens.store import index, migrate, shards
from conceptlens.store.index import index_path, read_index
from conceptlens.store.manifest import NAME, LayerShape, Manifest
from conceptlens.store.shards import FIELDS, Fits, list_shards, read_table, to_numpy

Arrays = dict[str, np.ndarray]
CACHE = "cache"
CONTENTS = "_contents"  # in a cache file, the names of its other arrays


class StudyFolder:
    """A study as its last finished fit left it.

    `samples` has a row per sample, sorted by image and concept, with the columns of `index.SCHEMAS`.
    Everywhere, a "row" is a position in it. `area` is a share of the image, `mask` and `void` are the
    `counts` of RLEs, and `path` is relative to `root`.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self.manifest = Manifest.read(Path(path))
        if self.manifest.data is None:
            raise ConceptLensError(f"The fit of {path} has not finished. Run it again: it resumes.")
        self.data = self.manifest.data
        self.root = self.path / self.data.root
        self.layers = [layer.name for layer in self.manifest.layers]
        self.pixel_format = PixelFormat.from_json(self.manifest.pixel_format)
        self.samples = read_index(self.path, self.data.index, "samples")
        if self.data.index_format == 1:
            self.samples = migrate.samples_of_format_1(self.samples)
        # A refit deletes this index, so its other tables are read now, and parsed only if they are needed.
        self._unparsed: dict[str, bytes] = {}
        for kind in ("regions", "images"):
            with suppress(FileNotFoundError):
                self._unparsed[kind] = index_path(self.path, self.data.index, kind).read_bytes()
        self._fits: dict[str, Fits] = {}

    @cached_property
    def regions(self) -> pd.DataFrame:
        """A row per annotation. `key` and `row` are its sample's, or missing and -1 if it belongs to none."""
        regions = self._parse("regions")
        if self.data.index_format == 1:
            regions = migrate.regions_of_format_1(regions)
        return regions.assign(row=self.rows(regions["key"]))

    @cached_property
    def images(self) -> pd.DataFrame:
        """A row per image, also for those without labels."""
        return (
            migrate.images_of_format_1(self.samples, self.manifest.model.size)
            if self.data.index_format == 1
            else self._parse("images")
        )

    def _parse(self, kind: str) -> pd.DataFrame:
        return read_index(self.path, self.data.index, kind, self._unparsed.pop(kind, None))

    def image_numbers(self, names: pd.Series) -> np.ndarray:
        """The places of these images in `images`."""
        return pd.Index(self.images["image"]).get_indexer(names)

    def rows(self, keys: Sequence[str] | np.ndarray | pd.Series) -> np.ndarray:
        """The samples with these keys; −1 for a key that is retired or unknown."""
        return self._keys.get_indexer(np.asarray(keys, object))

    def ids(self, rows: Sequence[int] | np.ndarray | pd.Series) -> list[str | None]:
        """The samples' ids, which stay the same when the study is fitted again. -1 gives None."""
        return [self._ids[row] if row >= 0 else None for row in rows]

    def image_path(self, row: int) -> Path:
        return self.root / self.samples["path"].iat[row]

    def image_file(self, sample: Any) -> ImageFile:
        """The image of a line of `samples` or `images`."""
        size = int(sample.height), int(sample.width)
        return ImageFile(
            self.root / sample.path, sample.digest, size, bool(sample.upright), self.pixel_format
        )

    def mask(self, row: int) -> Rle:
        size = [int(self.samples[side].iat[row]) for side in ("height", "width")]
        return Rle(size=size, counts=self.samples["mask"].iat[row])

    def output(
        self,
        path: Path | str,
        suffixes: tuple[str, ...],
        overwrite: bool | None,
        inputs: Sequence[Path | str] = (),
    ) -> Output:
        """A file for the user, which may not replace what the study was made from or consists of."""
        folder = Path(path).resolve().parent
        if folder.name in (shards.FOLDER, index.FOLDER, CACHE) and (folder.parent / NAME).exists():
            raise ConceptLensError(f"{folder} holds a study's own files. Choose another folder.")
        own = [self.path / NAME, self.root, self.data.source, self.manifest.model.options.get("weights")]
        return Output(path, suffixes, overwrite, [*own, *inputs])

    def shape(self, layer: str) -> LayerShape:
        if layer not in self.layers:
            raise unknown("layer", layer, self.layers)
        return self.manifest.layers[self.layers.index(layer)]

    def fits(self, layer: str) -> Fits:
        if layer not in self._fits:
            self._fits[layer] = Fits(**self._gather(layer, FIELDS, np.arange(len(self.samples))))
        return self._fits[layer]

    def projections(self, layer: str, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Each sample's `filter · activation + bias` over its whole image, as rows × height × width."""
        shape = self.shape(layer)
        maps = self._gather(layer, ["projections"], np.asarray(rows, int)).get("projections", np.empty(0))
        return maps.astype(np.float32).reshape(-1, shape.height, shape.width)

    def cached(self, name: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
        """Keeps arrays derived from this study's samples and fits. `repr(key)` says what else they depend on.

        The cache only saves time: in a study that is read-only, or on a full disk, results are not kept.
        """
        path = self.path / CACHE / f"{self.data.index}.{name}.{digest(self._basis, repr(key))}.npz"
        # Damage shows as any of a dozen errors from zipfile and NumPy, or as arrays that are missing.
        with suppress(Exception), np.load(path) as stored:
            arrays = dict(stored)
            if arrays.pop(CONTENTS).tolist() == sorted(arrays):
                return arrays
        arrays = compute()
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            with atomic(path) as temporary, temporary.open("wb") as file:
                named: dict[str, Any] = {**arrays, CONTENTS: sorted(arrays)}
                np.savez(file, **named)
        return arrays

    @cached_property
    def _basis(self) -> str:
        manifest = self.manifest
        return repr((manifest.model.fingerprint, manifest.layers, manifest.settings))

    @cached_property
    def _ids(self) -> list[str]:
        return self.samples["id"].tolist()

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index(self.samples["key"].to_numpy(object), dtype=object)

    @cached_property
    def _places(self) -> tuple[list[Path], np.ndarray, np.ndarray]:
        """The shards, and for each sample the number of its shard and its position there."""
        files = list_shards(self.path)
        shard, position = np.full((2, len(self.samples)), -1)
        for number, path in enumerate(files):
            rows = self.rows(to_numpy(read_table(path, ["key"])["key"]))
            live = np.flatnonzero(rows >= 0)
            shard[rows[live]], position[rows[live]] = number, live
        if missing := int((shard < 0).sum()):
            raise ConceptLensError(
                f"{missing} samples of {self.path} have lost their shard. Run the study's "
                "`conceptlens fit` command again: it refits only those."
            )
        return files, shard, position

    def _gather(self, layer: str, names: Sequence[str], rows: np.ndarray) -> Arrays:
        columns = {name: f"{self.layers.index(self.shape(layer).name)}/{name}" for name in names}
        files, shard, position = self._places
        gathered: Arrays = {}
        for number, here in pd.Series(rows).groupby(shard[rows]).indices.items():
            table = read_table(files[number], list(columns.values()))
            for name, column in columns.items():
                values = to_numpy(table[column])
                if name not in gathered:
                    gathered[name] = np.empty((len(rows), *values.shape[1:]), values.dtype)
                gathered[name][here] = values[position[rows[here]]]
        return gathered
