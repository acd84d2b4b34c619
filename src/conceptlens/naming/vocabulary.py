"""The words that a name is chosen from, and the default ones' shipped embeddings."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from conceptlens.data.dataset import Unusable
from conceptlens.data.text import clean_name, read_text
from conceptlens.errors import ConceptLensError

Vocabulary = Path | str | Iterable[str] | None

DEFAULT_WORDS = Path(__file__).with_name("default") / "words.txt"
SHIPPED = DEFAULT_WORDS.with_name("embeddings.npz")
PROMPT = "a photo of {}"
MAX_WORDS = 200_000
MAX_LETTERS = 200


class Words(NamedTuple):
    texts: list[str]
    embeddings: np.ndarray  # words × dimensions, of unit length


def load_words(vocabulary: Vocabulary = None, extra: Iterable[str] = ()) -> list[str]:
    """The default words, a list, or a file with one word or phrase a line; then `extra`; each once.

    The encoders ignore case, so of `Dog` and `dog` the first is kept.
    """
    if vocabulary is None or isinstance(vocabulary, Path | str):
        vocabulary = _read_lines(DEFAULT_WORDS if vocabulary is None else Path(vocabulary))
    distinct: dict[str, str] = {}
    for line in [*vocabulary, *extra]:
        if line.strip():
            word = clean_name(" ".join(line.split()))
            distinct.setdefault(word.lower(), word)
    words = list(distinct.values())
    if not 2 <= len(words) <= MAX_WORDS:
        raise ConceptLensError(
            f"A vocabulary takes 2 to {MAX_WORDS:,} words or phrases, one a line, not {len(words):,}."
        )
    if len(longest := max(words, key=len)) > MAX_LETTERS:
        raise ConceptLensError(
            f"The vocabulary's line {longest[:40]!r}… has over {MAX_LETTERS} characters. "
            "Give one word or phrase a line."
        )
    return words


def _read_lines(path: Path) -> list[str]:
    try:
        return read_text(path).splitlines()
    except Unusable as error:
        raise Unusable(error.reason.replace("label file", "vocabulary"), error.detail) from None


def prompt(word: str) -> str:
    return PROMPT.format(word.lower().replace("_", " "))


def shipped_embeddings(weights: str) -> dict[str, np.ndarray]:
    """Prompt → embedding for the default words, if they were encoded with these weights."""
    with np.load(SHIPPED) as shipped:
        if shipped["weights"] != weights:
            return {}
        return dict(zip(np.char.decode(shipped["prompts"]).tolist(), shipped["embeddings"], strict=True))
