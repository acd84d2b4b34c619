"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class ConceptLensError(ValueError):
    """Bad input. The message names the cause and the mend; the command line shows it and exits with 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> ConceptLensError:
    """The error for a name that is not among `known`, with the nearest ones."""
    options = list(known)
    if len(options) <= 8:
        return ConceptLensError(f"Unknown {kind} {name!r}. Choose from: {', '.join(options)}.")
    nearest = get_close_matches(name, options, n=5, cutoff=0)
    return ConceptLensError(f"Unknown {kind} {name!r}. The nearest are: {', '.join(nearest)}.")
