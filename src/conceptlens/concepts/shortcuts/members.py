"""Lists the images that show a proven concept.

The experiment made pairs of images that differ in nothing but the concept. So their difference tells it from
the class that it comes with, which the study's own images cannot.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.shortcuts.candidates import colour_map
from conceptlens.concepts.shortcuts.edits import Box
from conceptlens.concepts.shortcuts.evidence import Evidence
from conceptlens.concepts.shortcuts.forms import Colour, Form, Patch
from conceptlens.concepts.shortcuts.presence import CellWhitening, peak_box
from conceptlens.concepts.shortcuts.proof import Proof
from conceptlens.progress import track


@dataclass(frozen=True, eq=False)
class Detector:
    whitening: CellWhitening
    filter: Tensor
    local: bool  # whether an image scores by its best cell, or else by their mean
    threshold: float = 0.0

    def map(self, grid: Tensor) -> Tensor:
        return self.whitening.maps(grid, self.filter)

    def score(self, grid: Tensor) -> float:
        return float(self.map(grid).max() if self.local else self.map(grid).mean())


@dataclass(frozen=True, eq=False)
class Members:
    form: Form  # with the box of each image, or the colours of just these images
    images: list[int]  # of any class, clearest first


def detector_of(evidence: Evidence, whitening: CellWhitening, proof: Proof) -> Detector:
    assert proof.erased is not None
    (hosts, inserted, _), (members, erased, _) = proof.inserted, proof.erased
    pairs = list(zip(inserted.grids + members.grids, hosts.grids + erased.grids, strict=True))
    local = (first_filter := proof.candidate.filter) is not None
    if first_filter is not None:
        peaks = (int(whitening.maps(has, first_filter).argmax()) for has, _ in pairs)
        changes = [
            (has.float() - lacks).flatten(0, 1)[peak] for (has, lacks), peak in zip(pairs, peaks, strict=True)
        ]
    else:
        # Whatever varies among the images with it, or among those without, is noise: also the edits' seams.
        others = [evidence.seen[image].grid for image in proof.form.hosts]
        sides = [_means(members.grids + inserted.grids), _means(others + erased.grids)]
        whitening = CellWhitening.of(torch.cat([each - each.mean(0) for each in sides]))
        changes = [(has.float() - lacks).mean((0, 1)) for has, lacks in pairs]
    detector = Detector(whitening, whitening.filters(torch.stack(changes).mean(0)), local)

    (high, spread_above), (low, spread_below) = (
        _centre_and_spread([detector.score(grid) for grid in grids])
        for grids in (members.grids, hosts.grids + erased.grids)
    )
    # Equally many of their own spreads from both, but not close to either.
    share = np.clip(spread_below / (spread_below + spread_above + 1e-12), 0.4, 0.6)
    return replace(detector, threshold=float(low + share * (high - low)))


def _means(grids: Sequence[Tensor]) -> Tensor:
    return torch.stack([grid.float().mean((0, 1)) for grid in grids])


def _centre_and_spread(scores: Sequence[float]) -> tuple[float, float]:
    lower, median, upper = np.quantile(scores, [0.25, 0.5, 0.75])
    return median, upper - lower


def find_members(evidence: Evidence, detectors: Sequence[tuple[Form, Detector]]) -> list[Members]:
    """Images that were not searched get one pass to the layer, for all the detectors together."""
    subject = evidence.subject
    scores: list[dict[int, float]] = [{} for _ in detectors]
    boxes: list[dict[int, Box]] = [{} for _ in detectors]

    def look_at(image: int, grid: Tensor) -> None:
        for (_, detector), found, places in zip(detectors, scores, boxes, strict=True):
            if (score := detector.score(grid)) > detector.threshold:
                found[image] = score
                if detector.local:
                    places[image] = peak_box(detector.map(grid))

    for image, seen in evidence.seen.items():
        look_at(image, seen.grid.float())
    rest = [image for image in range(len(subject.files)) if detectors and image not in evidence.seen]
    rest.sort(key=lambda image: subject.loader.size_of(subject.files[image]))
    batches = subject.loader.batches(track(rest, "Listing the images"), subject.files.__getitem__)
    for batch, pixels in batches:
        grids = subject.network.grids(pixels, [evidence.layer])[evidence.layer]
        for image, grid in zip(batch, grids.cpu().permute(0, 2, 3, 1), strict=True):
            look_at(image, grid)

    listed = []
    for (form, _), found, places in zip(detectors, scores, boxes, strict=True):
        images = sorted(found, key=lambda image: -found[image])
        searched = np.array([image for image in form.members if image in found], int)
        if isinstance(form, Patch):
            form = replace(form, boxes=places)
        elif isinstance(form, Colour) and len(searched) and len(hosts := np.setdiff1d(form.hosts, images)):
            form = replace(form, change=colour_map(evidence, searched, hosts))
        listed.append(Members(form, images))
    return listed
