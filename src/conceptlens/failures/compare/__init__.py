"""Is model B worse than model A? Their predictions decide. Their layers show where a change arose."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from conceptlens.analysis.space import Spaces
from conceptlens.errors import ConceptLensError
from conceptlens.failures.compare import paired
from conceptlens.failures.compare.layers import LayerChanges, Layers, compare_layers
from conceptlens.failures.compare.predictions import Incomparable, compare_predictions
from conceptlens.failures.compare.summary import of_layers, of_predictions
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import counted

REGRESSION_COLUMNS = [
    "layer",
    "layer_b",
    "concept",
    "slice",
    "measure",
    "samples",
    "images",
    "objects",
    "groups",
]
REGRESSION_COLUMNS += ["a", "b", "change", "low", "high", "p_value", "verdict"]


@dataclass(frozen=True)
class Changes(LayerChanges):
    """What changed from study A to study B."""

    tolerance: float
    # A line for the score, and for each measure of each concept and slice: `paired.COLUMNS`, p_value and
    # verdict. Empty if the predictions cannot be compared.
    predictions: pd.DataFrame
    # The objects that one model gets right and the other does not. `change` is "lost" or "gained".
    flipped: pd.DataFrame
    obstacle: str | None  # why the absence of a regression would prove nothing

    @property
    def basis(self) -> str:
        """What the verdict rests on."""
        return "layer" if self.predictions.empty else "predictions"

    @property
    def regressions(self) -> pd.DataFrame:
        """The lines that are worse: of `predictions`, or without those, of `layers` and `concepts`."""
        lines = pd.concat([self.layers, self.concepts]) if self.predictions.empty else self.predictions
        return lines[lines["verdict"] == "worse"].reindex(columns=REGRESSION_COLUMNS).reset_index(drop=True)

    @property
    def regressed(self) -> bool:
        return not self.regressions.empty

    @property
    def passed(self) -> bool:
        """The release check: B could be judged, and is not worse."""
        return not self.regressed and self.obstacle is None

    @property
    def summary(self) -> str:
        if self.obstacle and not self.regressed:
            return f"No verdict. {self.obstacle}"
        return of_layers(self) if self.predictions.empty else of_predictions(self.predictions, self)


def changes(
    a: Spaces, b: Spaces, layers: Layers, tolerance: float, top: int, models: tuple[Any, Any] = (None, None)
) -> Changes:
    """A change gets a verdict if it is significant and larger than `tolerance`."""
    if not 0 <= tolerance <= 1:
        raise ConceptLensError(f"--tolerance must be from 0 to 1, not {tolerance}.")
    if top < 0:
        raise ConceptLensError(f"--top must be 0 or more, not {top}.")
    inside = compare_layers(a, b, layers, tolerance, top)
    obstacle = None
    try:
        outputs = compare_predictions(a, b, models, tolerance)
        table, flipped, notes = outputs.table, outputs.flipped, outputs.notes
        groups = int(table["groups"].iat[0])
    except Incomparable as reason:
        table, flipped = pd.DataFrame(columns=[*paired.COLUMNS, "p_value", "verdict"]), pd.DataFrame()
        notes, groups = [f"{reason} Only layers are compared."], inside.groups
        if layers is None and a.folder.manifest.model.fingerprint != b.folder.manifest.model.fingerprint:
            obstacle = (
                f"{reason} The models differ, and may do so beyond the layers that were compared, in which "
                "nothing is worse. Give both studies --predictions, or choose the layers with --layers."
            )
    if groups < ENOUGH:
        obstacle = (
            f"The studies share only {counted(groups, 'independent group')} of labelled images, and a "
            f"verdict takes {ENOUGH}. Fit both on more images, or on more different ones."
        )
    fields: dict[str, Any] = vars(inside) | {"notes": [*notes, *inside.notes]}
    return Changes(**fields, tolerance=tolerance, predictions=table, flipped=flipped, obstacle=obstacle)
