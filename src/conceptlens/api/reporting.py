"""The methods of `Study` that give its findings, its report and its exports."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from conceptlens.api.base import StudyBase
from conceptlens.api.notebook import Page
from conceptlens.api.public import public
from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import Names, pick
from conceptlens.options.report import ReportOptions, ResultOptions
from conceptlens.outputs import PAGE
from conceptlens.progress import note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from conceptlens.findings.results import Results


REPORT = "report.html"


class Report(Page):
    """The path of a report, with the results that it shows."""

    results: "Results"


class Reporting(StudyBase):
    @public
    def results(self, **options: Unpack[ResultOptions]) -> "Results":
        """All that a report shows, as an immutable value. It has words only with `names=True`."""
        from conceptlens.findings.results import gather

        given = pick(options, ResultOptions)
        return gather(self.spaces, given, self.model) if given else self._default_results

    @cached_property
    def _default_results(self) -> "Results":
        """`run` sets this, so that the study that it returns has the results of its report."""
        return self.results(names=False)

    @public
    def findings(self, **options: Unpack[ResultOptions]) -> pd.DataFrame:
        """Plain statements, most important first, with the rows that show them. See `results`."""
        return self.results(**options).finding_table()

    @public
    def report(self, *, out: Path | str | None = None, **options: Unpack[ReportOptions]) -> Report:
        """Writes `report.html` into the study, or to `out`. A notebook displays the path that it returns."""
        from conceptlens.failures.choice import remember
        from conceptlens.report.study import write_report

        output = self.folder.output(out or self.path / REPORT, PAGE, options.get("overwrite"))
        chosen: ResultOptions = {"names": True, **pick(options, ResultOptions)}
        results = self.results(**chosen)
        if results.predictions_missing:
            note(results.predictions_missing)
        remember(self.path, options)
        vars(self).pop("_default_results", None)
        page = Report(write_report(results, output))
        page.results = results
        return page

    @public
    def export(
        self,
        path: Path | str,
        layer: str | None = None,
        *,
        analysis: bool = True,
        top: int | None = None,
        names: bool = True,
        overwrite: bool = False,
    ) -> Path:
        """Writes the LoCEs to .parquet or .csv, or the suspect annotations to a COCO .json.

        Args:
            layer: By default, a table has every layer and a COCO file the best.
            analysis: Whether a table has sub-concepts and map coordinates.
            top: The number of suspects in a COCO file. By default, the likely ones.
            names: Whether the naming encoder gives its opinion on those suspects.
        """
        from conceptlens.analysis.export import export_loces
        from conceptlens.audit.check import check_study
        from conceptlens.audit.coco_export import export_suspects

        output = self.folder.output(path, (".parquet", ".csv", ".json"), overwrite)
        if output.suffix == ".json":
            found = check_study(self.spaces, {"names": names}, self.model, layer)
            export_suspects(self.folder, found, output, top)
        elif top is not None:
            raise ConceptLensError(
                "--top is for suspect annotations. Export to a .json file, or leave it out."
            )
        else:
            export_loces(self.spaces, output, layer, analysis)
        return output.path

    @public
    def figure(
        self,
        name: str,
        *,
        layer: str | None = None,
        concepts: Names = None,
        rows: Sequence[int] | None = None,
        top: int | None = None,
        measure: str | None = None,
    ) -> "Figure":
        """One of the LoCE paper's figures, for publication. Each takes some of the options."""
        from conceptlens.report.figures import draw

        options = {"layer": layer, "concepts": concepts, "rows": rows, "top": top, "measure": measure}
        return draw(name, self.results(), options)
