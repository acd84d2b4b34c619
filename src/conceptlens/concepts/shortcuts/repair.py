"""Repairs a classifier: its last layer is refitted on each image with the shortcut and without it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from conceptlens.concepts.shortcuts.forms import Form, restore
from conceptlens.concepts.shortcuts.last_layer import INSTEAD, LastLayer, Linear, refit
from conceptlens.concepts.shortcuts.repaired import Accuracies, Repair
from conceptlens.concepts.shortcuts.result import Shortcut
from conceptlens.concepts.shortcuts.subject import Subject
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import Output
from conceptlens.progress import track
from conceptlens.stats.indexing import stratified

FOLDS = 4
PENALTIES = (0.1, 0.01, 0.0005)  # on moving the weights. The held-out groups choose one
MOST_IMAGES = 10_000
DECOYS = 0.3  # the share of the images without the shortcut that also get the traces of erasing
TOLERATED = 0.02  # the loss of accuracy, with the shortcut or without, that does not count as worse


@dataclass(frozen=True, eq=False)
class Examples:
    """A line for each image and each edit of it."""

    features: Tensor
    labels: Tensor
    has: Tensor  # whether it shows the shortcut
    twins: Tensor  # the line of the unedited image
    groups: np.ndarray
    scored: Tensor  # False for decoys


def form_of(subject: Subject, shortcut: Shortcut) -> tuple[Form, set[int]]:
    """The shortcut's edits, and the images that show it."""
    numbers = {name: number for number, name in enumerate(subject.names)}
    images = [numbers[name] for name in shortcut.images]
    form = restore(shortcut.form, subject, shortcut.label, images, shortcut.edit)
    if not len(form.members) or not len(form.hosts):
        raise ConceptLensError(
            "A repair needs images with the shortcut and images without, and the study lacks one kind."
        )
    return form, set(images)


def opposite(form: Form, image: int, has: bool, random: np.random.Generator) -> Tensor:
    """The image without the shortcut if it has it, and otherwise with it."""
    return form.erase(image, random) if has else form.insert(image, random.choice(form.members), random)


def repair_weights(subject: Subject, shortcut: Shortcut, output: Output, seed: int) -> Repair:
    layer = LastLayer.of(subject.network)
    examples = examples_of(subject, shortcut, layer, seed)
    fitted, before, after = cross_fit(
        examples, layer.current, shortcut.label, layer.module.bias is not None, seed
    )
    result = Repair(shortcut.id, Path(output.path), len(examples.twins.unique()), before, after)
    if not _improves(before, after):
        raise ConceptLensError(
            f"The repair does not make the model better, so nothing is written. {result.summary()} {INSTEAD}"
        )
    with output.writing() as temporary:
        save_file(layer.state_with(fitted), temporary)
    return result


def examples_of(subject: Subject, shortcut: Shortcut, layer: LastLayer, seed: int) -> Examples:
    labelled = np.array(
        [image for image in range(len(subject.files)) if len(subject.labels(image)) == 1], int
    )
    labels = np.array([subject.labels(image)[0] for image in labelled], int)
    if shortcut.label not in labels or len(set(labels)) < 2:
        raise ConceptLensError(
            f"Refitting needs images that are labelled as `{shortcut.concept}` alone, and as another of the "
            "model's classes. Fit a study of such images."
        )
    (form, members), random = form_of(subject, shortcut), np.random.default_rng(seed)
    lines: list[tuple[int, bool, int, bool]] = []

    def versions() -> Iterator[Tensor]:
        for image in track(labelled[stratified(labels, MOST_IMAGES, seed)].tolist(), "Editing images"):
            has, first = image in members, len(lines)
            lines.extend([(image, has, first, True), (image, not has, first, True)])
            yield from (subject.pixels(image), opposite(form, image, has, random))
            if not has and random.random() < DECOYS:
                lines.append((image, False, first, False))
                yield form.decoy(image, random)

    features = torch.cat([layer.features(batch) for batch in subject.batches(versions())])
    images, has, twins, scored = map(torch.tensor, zip(*lines, strict=True))
    own = torch.tensor([subject.labels(image)[0] for image in images.tolist()])
    return Examples(features, own, has, twins, subject.groups[images.numpy()], scored)


def cross_fit(
    examples: Examples, start: Linear, label: int, has_bias: bool, seed: int
) -> tuple[Linear, Accuracies, Accuracies]:
    """The fit on all examples, and the scores before and after. Each group is scored by a fit without it."""

    def fit(kept: Tensor, penalty: float) -> Linear:
        # With and without the shortcut weigh the same within each class, and the classes as they did.
        cells = 2 * examples.labels + examples.has
        weights = torch.bincount(examples.labels[kept & examples.scored], minlength=len(start.bias) + 1)
        weights = (
            weights[examples.labels] / torch.bincount(cells[kept], minlength=int(cells.max()) + 1)[cells]
        )
        twins = (kept.cumsum(0) - 1)[examples.twins[kept]]
        return refit(
            start, examples.features[kept], examples.labels[kept], weights[kept], twins, has_bias, penalty
        )

    groups = np.unique(examples.groups, return_inverse=True)[1]
    folds = torch.from_numpy(np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS)

    def held_out(penalty: float) -> Accuracies:
        predicted = torch.empty_like(examples.labels)
        for fold in folds.unique():
            fitted = fit(folds != fold, penalty)
            predicted[folds == fold] = fitted.logits(examples.features[folds == fold]).argmax(1)
        return _accuracies(examples, predicted, label)

    before = _accuracies(examples, start.logits(examples.features).argmax(1), label)
    after = {penalty: held_out(penalty) for penalty in PENALTIES}
    best = max(after, key=lambda each: (_improves(before, after[each]), after[each].worst_group))
    return fit(folds >= 0, best), before, after[best]


def _improves(before: Accuracies, after: Accuracies) -> bool:
    fell = max(before.with_shortcut - after.with_shortcut, before.without_shortcut - after.without_shortcut)
    return fell <= TOLERATED and after.worst_group > before.worst_group


def _accuracies(examples: Examples, predicted: Tensor, label: int) -> Accuracies:
    right, of_class, has = (predicted == examples.labels).float(), examples.labels == label, examples.has

    def among(lines: Tensor) -> float:
        return float(right[lines & examples.scored].mean())

    return Accuracies(
        with_shortcut=among(has),
        without_shortcut=among(~has),
        class_with=among(of_class & has),
        class_without=among(of_class & ~has),
        others_with=among(~of_class & has),
        others_without=among(~of_class & ~has),
    )
