"""Embeddings on disk, keyed by content. SQLite's locks make the file safe to share between processes."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import TypeVar

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.files import cache_dir

T = TypeVar("T")

STORED = np.dtype("<f2")
CREATE = "CREATE TABLE IF NOT EXISTS embeddings (key TEXT PRIMARY KEY, vector BLOB)"
SELECT = "SELECT key, vector FROM embeddings WHERE key = ?"
INSERT = "INSERT OR IGNORE INTO embeddings VALUES (?, ?)"
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class EmbeddingCache:
    def __init__(self, name: str) -> None:
        self.path = cache_dir("embeddings") / f"{name}.sqlite"

    def read(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """The embeddings of those keys that have one."""
        wanted = list(keys)

        def select(database: sqlite3.Connection) -> dict[str, np.ndarray]:
            rows = (database.execute(SELECT, [key]).fetchone() for key in wanted)
            return {key: np.frombuffer(vector, STORED) for key, vector in filter(None, rows)}

        return self._transaction(select)

    def write(self, embeddings: Mapping[str, np.ndarray]) -> None:
        rows = [(key, vector.astype(STORED).tobytes()) for key, vector in embeddings.items()]
        self._transaction(lambda database: database.executemany(INSERT, rows))

    def _transaction(self, work: Callable[[sqlite3.Connection], T], retry: bool = True) -> T:
        """A damaged file is deleted, and made again."""
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute(CREATE)
                return work(database)
        except sqlite3.DatabaseError as error:
            if retry and error.sqlite_errorcode & 0xFF in DAMAGED:
                self.path.unlink(missing_ok=True)
                return self._transaction(work, retry=False)
            raise ConceptLensError(
                f"The cache {self.path} cannot be used: {error}. "
                "Delete it, or set CONCEPTLENS_CACHE to a writable folder with free space."
            ) from error
