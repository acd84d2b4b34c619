"""Two models or checkpoints on the same samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conceptlens.analysis.space import Options, Spaces
from conceptlens.api.inspection import Inspection
from conceptlens.api.notebook import Page
from conceptlens.errors import ConceptLensError
from conceptlens.failures.compare import Changes, Layers, changes
from conceptlens.store.folder import StudyFolder


@dataclass(frozen=True, repr=False)
class Comparison(Changes):
    """`layers`, `concepts`, `moved` and `regressions` are DataFrames; `regressed` is the release check."""

    a: StudyFolder
    b: StudyFolder

    def __repr__(self) -> str:
        return f"Comparison({str(self.a.path)!r}, {str(self.b.path)!r}: {self.summary})"

    def report(self, out: Path | str | None = None) -> Page:
        """Writes `compare.html` into study B, or to `out`, and returns its path, which a notebook shows."""
        from conceptlens.report.comparison import write_comparison

        path = Path(out or self.b.path / "compare.html")
        if path.suffix.lower() not in (".html", ".htm"):
            raise ConceptLensError(f"The page is HTML, so its name must end in .html, unlike {path}.")
        return Page(write_comparison(self.a, self.b, self, path))


def compare(
    a: Inspection | Path | str,
    b: Inspection | Path | str,
    *,
    layers: Layers = None,
    tolerance: float = 0.02,
    top: int = 10,
    **options: Any,
) -> Comparison:
    """What changed from study `a`, the reference, to study `b`.

    Args:
        layers: Names that both studies have, or a mapping from `a`'s to `b`'s. By default those of one name.
        tolerance: A change of precision, overlap or IoU up to this gets no verdict, however certain it is.
        top: How many of the samples whose neighbours changed most are listed for each layer.
        options: `distance`, `k` and `exclude_same_image`, as for `Study`.
    """
    one, two = (StudyFolder(study.path if isinstance(study, Inspection) else study) for study in (a, b))
    chosen = [layers] if isinstance(layers, str) else layers
    found = changes(Spaces(one, Options(**options)), Spaces(two, Options(**options)), chosen, tolerance, top)
    return Comparison(**vars(found), a=one, b=two)
