"""Errors in other people's code, retold as one message."""

from collections.abc import Iterator
from contextlib import contextmanager

from conceptlens.errors import ConceptLensError


def describe(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0][:300].rstrip('.')}"


@contextmanager
def explained(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ConceptLensError:
        raise
    except (Exception, SystemExit) as error:
        raise ConceptLensError(f"{what} ({describe(error)}). {advice}".strip()) from error
