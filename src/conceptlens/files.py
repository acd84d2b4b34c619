"""Where caches live, and how a file is written so that it is either whole or absent."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_dir

PARTIAL = ".partial"
_TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.partial")


def cache_dir(*parts: str) -> Path:
    """A folder under `CONCEPTLENS_CACHE`, or under the user's cache."""
    folder = Path(os.environ.get("CONCEPTLENS_CACHE") or user_cache_dir("conceptlens")).joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` if the block ends without an error."""
    temporary = path.with_name(f"{_partial_prefix(path)}{uuid.uuid4().hex[:16]}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, temporary, str(temporary)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def is_partial(path: Path) -> bool:
    """Whether this is a temporary file of `atomic`, which a killed process may leave behind."""
    return _TEMPORARY.fullmatch(path.name) is not None


def partials_of(path: Path) -> list[Path]:
    """What killed attempts to write `path` have left beside it."""
    return list(filter(is_partial, path.parent.glob(f"{_partial_prefix(path)}*")))


def _partial_prefix(path: Path) -> str:
    return f".{digest(os.fsencode(path.name))[:16]}"


def digest(*parts: bytes | memoryview | str) -> str:
    """A 128-bit name for content."""
    hasher = hashlib.sha256()
    for part in parts:
        data = memoryview(part.encode() if isinstance(part, str) else part)
        hasher.update(data.nbytes.to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()[:32]
