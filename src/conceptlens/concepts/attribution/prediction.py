"""The concepts behind one prediction, and where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import ndimage

from conceptlens.concepts.attribution.basis import contribution_maps
from conceptlens.concepts.attribution.choice import ClassNames, class_name
from conceptlens.concepts.attribution.classes import NoGradient
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.image_file import ImageFile
from conceptlens.models.gradients import Gradients
from conceptlens.models.targets import Target

SHOWN = 5
#: A concept with less than this share of the strongest one's attribution is not listed.
LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Reason:
    """One concept's part in a prediction."""

    concept: int  # its row among the vectors
    name: str
    attribution: float  # by how much it raises the output, in logits
    #: h × w over the whole image. It adds up to `attribution`.
    map: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False)
class ExplainedPrediction:
    image: ImageFile = field(repr=False)
    layer: str
    target: str
    against: str | None
    #: The logit or log-odds that is explained, less that of `against`.
    output: float
    box: tuple[float, ...] | None  # of the detection or the region, in the image's pixels
    #: From the one that speaks most for the target to the one that speaks most against it.
    reasons: tuple[Reason, ...]

    @property
    def question(self) -> str:
        return f"Why {self.target}" + (f" rather than {self.against}?" if self.against else "?")

    def table(self) -> pd.DataFrame:
        """A line for each reason. Its `box` is where it acts most: x0, y0, x1, y1 in the image's pixels."""
        height, width = self.image.size
        lines = [
            (each.concept, each.name, each.attribution, peak_box(each.map * each.attribution))
            for each in self.reasons
        ]
        table = pd.DataFrame(lines, columns=["concept", "name", "attribution", "box"])
        return table.assign(
            box=[np.rint(box * [width, height, width, height]).astype(int).tolist() for box in table["box"]]
        )


def peak_box(values: np.ndarray) -> np.ndarray:
    """Around the cells that touch a map's peak and reach half of it: x0, y0, x1, y1, as shares."""
    peak = np.unravel_index(values.argmax(), values.shape)
    regions = ndimage.label(values >= min(values[peak], values[peak] / 2))[0]
    rows, columns = ndimage.find_objects(regions)[regions[peak] - 1]
    return np.array([columns.start, rows.start, columns.stop, rows.stop]) / np.tile(values.shape[::-1], 2)


def explained(
    file: ImageFile,
    found: Gradients,
    targets: Sequence[Target],
    vectors: ConceptVectors,
    names: ClassNames,
    top: int = SHOWN,
) -> list[ExplainedPrediction | None]:
    """`found` is of this image alone. None stands for a detection or pixels that the image does not have."""
    height, width = file.size
    all_maps = contribution_maps(vectors, found.grids[0], found.gradients[0]).numpy(force=True)
    results: list[ExplainedPrediction | None] = []
    for target, output, maps, gradient in zip(
        targets, found.outputs[0], all_maps, found.gradients[0], strict=True
    ):
        if output.isnan():
            results.append(None)
            continue
        if not gradient.any():
            raise NoGradient(vectors.layer)
        totals = maps.sum((1, 2))
        strongest = np.argsort(-np.abs(totals), kind="stable")[:top]
        strongest = strongest[np.abs(totals[strongest]) > LEAST_SHARE * np.abs(totals).max()]
        reasons = [Reason(k, vectors.names[k], float(totals[k]), maps[k].copy()) for k in strongest.tolist()]
        results.append(
            ExplainedPrediction(
                image=file,
                layer=vectors.layer,
                target=class_name(target.label, names),
                against=class_name(target.against, names) if isinstance(target.against, int) else None,
                output=float(output),
                box=target.box and tuple(np.multiply(target.box, [width, height] * 2).round(1).tolist()),
                reasons=tuple(sorted(reasons, key=lambda reason: -reason.attribution)),
            )
        )
    return results
