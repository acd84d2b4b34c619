"""Sentences from the analysis, made fit for a page."""

import re
from collections.abc import Iterable
from pathlib import Path

from markupsafe import Markup

from conceptlens.report.privacy import without_folders


class Prose:
    """Sets `concepts` in backticks as names and other backticked text as code, and cuts paths' folders."""

    def __init__(self, concepts: Iterable[str], paths: Iterable[Path]) -> None:
        self.concepts, self.paths = set(concepts), list(paths)
        awkward = sorted((name for name in self.concepts if "`" in name), key=len, reverse=True)
        self.quoted = re.compile(f"`({'|'.join([*map(re.escape, awkward), '[^`]*'])})`")

    def __call__(self, text: str) -> Markup:
        parts = enumerate(self.quoted.split(text))
        return Markup().join(self._quote(part) if odd % 2 else self.private(part) for odd, part in parts)

    def private(self, text: object) -> str:
        return without_folders(str(text), self.paths)

    def unmarked(self, text: str) -> str:
        return self.quoted.sub(r"\1", text)

    def _quote(self, text: str) -> Markup:
        if text in self.concepts or text.rpartition(": ")[0] in self.concepts:
            return Markup("<em>{}</em>").format(text)
        return Markup("<code>{}</code>").format(self.private(text))
