"""How much each concept drives each class, over many images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from conceptlens.concepts.attribution import tcav
from conceptlens.concepts.attribution.basis import contribution_maps, with_directions
from conceptlens.concepts.attribution.choice import ClassNames, class_name, label_of, predicted_targets
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.dataset import Tally
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.predictions.values import Prediction
from conceptlens.models.targets import Target
from conceptlens.progress import note, track
from conceptlens.stats.significance import ANSWER, ENOUGH, significant

#: Each costs a backward pass.
CLASSES_PER_IMAGE = 3
COLUMNS = ["target", "concept", "name", "images", "attribution", "tcav", "p_value", "significant"]


class NoGradient(ConceptLensError):
    def __init__(self, layer: str) -> None:
        super().__init__(
            f"The outputs do not depend on the grid of {layer!r}. After its last block, a transformer reads "
            "only its class token. Choose an earlier layer."
        )


@dataclass
class _Seen:
    """For one class, a row for each image."""

    attributions: list[np.ndarray] = field(default_factory=list)  # K
    gradients: list[np.ndarray] = field(default_factory=list)  # C, summed over the cells


def attribute_classes(
    loader: Loader,
    files: Sequence[ImageFile],
    vectors: ConceptVectors,
    names: ClassNames,
    target: str | int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A line for each class and concept, with `COLUMNS`. The commonest class and its strongest concept lead.

    A class is judged on the images in which the model predicts it. The class `target` is judged on all.
    """
    if len(files) < ENOUGH:
        raise ConceptLensError(
            f"Attribution needs at least {ENOUGH} different images, and found {len(files)}."
        )
    label = None if target is None else label_of(target, names)
    vectors, tally = with_directions(vectors, loader, files), Tally()
    seen, features = defaultdict[int, _Seen](_Seen), []

    def choose(prediction: Prediction) -> list[Target]:
        return predicted_targets(prediction, names)[:CLASSES_PER_IMAGE] if label is None else [Target(label)]

    for _, pixels in loader.batches(
        track(sorted(files, key=loader.size_of), "Attributing"),
        lambda file: file,
        lambda file, error: error.count(tally, file.path.name),
    ):
        found = loader.network.gradients(pixels, vectors.layer, choose)
        features.append(found.grids.mean((2, 3)).numpy(force=True))
        for image, prediction in enumerate(found.predictions):
            gradients = found.gradients[image]
            totals = contribution_maps(vectors, found.grids[image], gradients).sum((2, 3))
            for column, each in enumerate(choose(prediction)):
                if found.outputs[image, column].isfinite():
                    seen[each.label].attributions.append(totals[column].numpy(force=True))
                    seen[each.label].gradients.append(gradients[column].sum((1, 2)).numpy(force=True))
    for line in tally.lines():
        note(line)
    if seen and not any(np.any(each.gradients) for each in seen.values()):
        raise NoGradient(vectors.layer)
    if not seen:
        note(f"The model predicts {'nothing' if target is None else f'no {target}'} in these images.")
        return pd.DataFrame(columns=COLUMNS)
    random = tcav.random_concepts(np.concatenate(features), seed)
    order = sorted(seen, key=lambda each: (-len(seen[each].gradients), each))
    tables = [_table(class_name(each, names), seen[each], vectors, random) for each in order]
    return pd.concat(tables, ignore_index=True)


def _table(name: str, seen: _Seen, vectors: ConceptVectors, random: np.ndarray) -> pd.DataFrame:
    gradients = np.array(seen.gradients)
    p_values = tcav.p_values(gradients, vectors.filters, random)
    table = pd.DataFrame(
        {
            "target": name,
            "concept": np.arange(len(vectors)),
            "name": list(vectors.names),
            "images": len(gradients),
            "attribution": np.mean(seen.attributions, 0, dtype=float),
            "tcav": tcav.tcav_scores(gradients, vectors.filters),
            "p_value": p_values,
            "significant": significant(p_values, ANSWER, len(vectors)) & (len(gradients) >= ENOUGH),
        }
    )
    return table.sort_values("attribution", ascending=False, kind="stable")
