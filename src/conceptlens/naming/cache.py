"""Embeddings on disk, keyed by content. SQLite's locks make the file safe to share between processes."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.files import cache_dir

STORED = np.dtype("<f2")


class EmbeddingCache:
    def __init__(self, name: str) -> None:
        self.path = cache_dir("embeddings") / f"{name}.sqlite"

    def read(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """The embeddings of those keys that have one."""
        found = {}
        with self._transaction() as database:
            for key in keys:
                if row := database.execute("SELECT vector FROM embeddings WHERE key = ?", [key]).fetchone():
                    found[key] = np.frombuffer(row[0], STORED)
        return found

    def write(self, embeddings: Mapping[str, np.ndarray]) -> None:
        rows = [(key, vector.astype(STORED).tobytes()) for key, vector in embeddings.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS embeddings (key TEXT PRIMARY KEY, vector BLOB)")
                yield database
        except sqlite3.DatabaseError as error:
            raise ConceptLensError(
                f"The cache {self.path} cannot be used: {error}. "
                "Delete it, or set CONCEPTLENS_CACHE to a writable folder with free space."
            ) from error
