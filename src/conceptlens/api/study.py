"""An open study. Its methods lie in a module for each feature."""

from pathlib import Path
from typing import Any, Unpack

from conceptlens.api.applying import Applying
from conceptlens.api.attribution import Attribution
from conceptlens.api.audit import LabelChecks
from conceptlens.api.base import StudyBase
from conceptlens.api.compare import Comparison, compare
from conceptlens.api.failures import Errors
from conceptlens.api.fixing import Fixing
from conceptlens.api.inspection import Inspection
from conceptlens.api.public import public
from conceptlens.api.reporting import Reporting
from conceptlens.api.shortcuts import ShortcutSearch
from conceptlens.api.slices import Slices
from conceptlens.options.compare import CompareOptions
from conceptlens.options.report import AnalysisOptions


class Study(
    Inspection, Errors, Slices, ShortcutSearch, LabelChecks, Fixing, Applying, Attribution, Reporting
):
    """One model's LoCEs on one data set.

    Tables are DataFrames. Everywhere, `layer=None` means the best layer, and a `row` is a position in
    `samples`.

    Args:
        model: For the methods that run the model, where the study cannot load it: an `nn.Module` or a string.
    """

    def __repr__(self) -> str:
        sizes = f"{len(self.folder.samples):,} samples, {len(self.concepts)} concepts"
        return f"<Study {self.path}: {self.folder.manifest.model.name}, {sizes}, layers {self.layers}>"

    @public
    def using(self, *, model: Any = None, **options: Unpack[AnalysisOptions]) -> "Study":
        """The same study under other options, such as `distance="euclidean"`."""
        return Study(self.path, model=self.model if model is None else model, **self.options | options)

    def compare(self, other: StudyBase | Path | str, **options: Unpack[CompareOptions]) -> Comparison:
        """What changed from this study to another of the same samples. See `conceptlens.compare`."""
        return compare(self, other, **options)

    @public
    def relocate(self, images: Path | str) -> Path:
        """Points the study at its images' new place, and returns that."""
        from conceptlens.loce.fitting.index_rows import relocate

        root = relocate(self.folder, images)
        self._open(self.path)
        vars(self).pop("_default_results", None)
        return root


@public
def open_study(path: Path | str, *, model: Any = None, **options: Unpack[AnalysisOptions]) -> Study:
    """Opens a study that `fit` has made. It takes the arguments of `Study`."""
    return Study(path, model=model, **options)
