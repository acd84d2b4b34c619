"""Two models or checkpoints on the same samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from conceptlens.api.base import StudyBase
from conceptlens.api.notebook import Page
from conceptlens.api.public import public
from conceptlens.failures.compare import Changes, changes
from conceptlens.options.compare import CompareOptions
from conceptlens.options.declare import pick
from conceptlens.options.report import AnalysisOptions
from conceptlens.outputs import PAGE
from conceptlens.store.folder import StudyFolder


@dataclass(frozen=True, repr=False)
class Comparison(Changes):
    """`passed` is the release check.

    `predictions`, `flipped`, `layers`, `concepts`, `moved` and `regressions` are DataFrames.
    """

    a: StudyFolder
    b: StudyFolder

    def __repr__(self) -> str:
        return f"Comparison({str(self.a.path)!r}, {str(self.b.path)!r}: {self.summary})"

    @public
    def report(self, out: Path | str | None = None, *, overwrite: bool = False) -> Page:
        """Writes `compare.html` into study B, or to `out`, and returns its path, which a notebook shows."""
        from conceptlens.report.comparison import write_comparison

        output = self.b.output(out or self.b.path / "compare.html", PAGE, overwrite)
        return Page(write_comparison(self.a, self.b, self, output))


@public
def compare(
    a: StudyBase | Path | str, b: StudyBase | Path | str, **options: Unpack[CompareOptions]
) -> Comparison:
    """What changed from study `a`, the reference, to study `b`.

    Both are measured in one way: by the options given here, and otherwise by those that `a` was opened with.
    """
    measured = (a.options if isinstance(a, StudyBase) else {}) | pick(options, AnalysisOptions)
    one, two = (StudyBase(each.path if isinstance(each, StudyBase) else each, **measured) for each in (a, b))
    layers, tolerance, top = options.get("layers"), options.get("tolerance"), options.get("top")
    found = changes(
        one.spaces,
        two.spaces,
        [layers] if isinstance(layers, str) else layers,
        0.02 if tolerance is None else tolerance,
        10 if top is None else top,
        (getattr(a, "model", None), getattr(b, "model", None)),
    )
    return Comparison(**vars(found), a=one.folder, b=two.folder)
