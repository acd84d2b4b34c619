"""Everything that a report shows, gathered from the features into one immutable value."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from pandas import DataFrame

from conceptlens.analysis.analyse import analyse
from conceptlens.analysis.results import Analysis
from conceptlens.analysis.space import Spaces
from conceptlens.audit.check import check_labels
from conceptlens.audit.result import Suspects
from conceptlens.audit.twice import labelled_twice
from conceptlens.concepts.shortcuts.result import Shortcuts, kept_shortcuts
from conceptlens.failures.choice import check_predictions
from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.study import Judged, NoPredictions, judge
from conceptlens.failures.weak_spots import WeakSpots, find_weak_spots, with_words
from conceptlens.findings.finding import Finding
from conceptlens.findings.kinds import kinds
from conceptlens.loce.fitting.edits import label_edits
from conceptlens.naming.names import check_naming, with_names
from conceptlens.options.report import ResultOptions
from conceptlens.options.spelling import for_caller
from conceptlens.store.folder import StudyFolder


@dataclass(frozen=True, kw_only=True)
class Results(Analysis):
    """The layers' analysis, with what the other features find."""

    folder: StudyFolder
    label_check: Suspects
    # Regions that carry two labels, whatever the layer. Columns: row, other_row, concept, other,
    # annotation_id, other_annotation_id, iou.
    labelled_twice: DataFrame
    judged: Judged | None = None  # the predictions against the labels, if the study has any
    predictions_missing: str | None = None  # otherwise why not, and how to add them
    weak_spots: WeakSpots | None = None  # None without predictions
    shortcuts: Shortcuts | None = None  # None until the study has been searched for them
    warnings: tuple[str, ...] = ()  # what a reader must know before trusting the rest

    @property
    def evaluation(self) -> Evaluation | None:
        return self.judged.evaluation if self.judged else None

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Most important first."""
        return tuple(
            Finding(**vars(statement), kind=kind.name, basis=kind.basis)
            for kind in kinds().values()
            for statement in islice(kind.rule(self), kind.most)
        )

    def finding_table(self) -> DataFrame:
        lines = [
            (each.kind, each.basis, each.text, each.detail, each.layer, list(each.concepts), list(each.rows))
            for each in self.findings
        ]
        return DataFrame(lines, columns=["kind", "basis", "text", "detail", "layer", "concepts", "rows"])


def check_options(options: ResultOptions) -> None:
    """Refuses the mistakes that show without any long work."""
    check_predictions(options)
    check_naming(options)


def gather(spaces: Spaces, options: ResultOptions | None = None, model: Any = None) -> Results:
    """Without options, the results need neither the model nor the naming encoder."""
    folder, options = spaces.folder, options or {}
    check_options(options)
    judged, predictions_missing = None, None
    try:
        judged = judge(folder, options, model, spaces.settings.group_by)
        prediction_notes = judged.evaluation.notes
    except NoPredictions as reason:
        predictions_missing = for_caller(str(reason))
        prediction_notes = (predictions_missing,)

    analysis = analyse(spaces)
    if options.get("names"):
        analysis = with_names(folder, analysis, options)
    else:
        analysis = replace(analysis, names_missing="This report was written without names.")

    analysis = replace(analysis, notes=(*prediction_notes, *analysis.notes))
    weak_spots = None
    if judged is not None:
        weak_spots = find_weak_spots(folder, judged, spaces.seed)
        if options.get("names"):
            weak_spots = with_words(folder, weak_spots, options, spaces.seed)
        analysis = replace(analysis, notes=(*analysis.notes, *weak_spots.notes))
    label_check = check_labels(spaces, judged.predicted if judged else None, options)
    analysis = replace(analysis, notes=(*analysis.notes, *label_check.notes))
    return Results(
        **vars(analysis),
        folder=folder,
        label_check=label_check,
        labelled_twice=labelled_twice(folder),
        judged=judged,
        predictions_missing=predictions_missing,
        weak_spots=weak_spots,
        shortcuts=kept_shortcuts(folder),
        warnings=tuple(label_edits(folder)),
    )
