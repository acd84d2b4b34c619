"""Proposes what may drive a class without showing it: patches, its surroundings, and its colours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.dictionary import learn_dictionary
from conceptlens.concepts.shortcuts.edits import COARSE, ColourMap, edge_and_middle, resized
from conceptlens.concepts.shortcuts.evidence import Evidence
from conceptlens.concepts.shortcuts.forms import Colour, Form, Patch, Surroundings
from conceptlens.concepts.shortcuts.presence import CellWhitening, peak_box
from conceptlens.stats.significance import ENOUGH

ATOMS, CELLS = 6, 600  # of a class's dictionary, and the cells that it is learned from
SAMPLED_CELLS = 8000  # for the covariance
IMAGES = 120  # of a class, and of the others that it is compared with
PATCHES = 3  # a class's strongest
SHARPENINGS = 2
ALIKE = 0.8  # the correlation of two concepts' maps from which they are one
WIDESPREAD = 0.4  # a concept that covers more of an image than this is no patch
VISIBLE_CAST = 8.0  # grey levels


@dataclass(frozen=True, eq=False)
class Candidate:
    form: Form
    #: From 0 to 1, for choosing what to test: its share of the class's evidence, or a cast's strength.
    promise: float
    filter: Tensor | None = None  # finds a patch in a grid


def whitening_of(evidence: Evidence, random: np.random.Generator) -> CellWhitening:
    each = -(-SAMPLED_CELLS // len(evidence.seen))
    grids = (seen.grid.flatten(0, 1) for seen in evidence.seen.values())
    return CellWhitening.of(
        torch.cat([cells[random.permutation(len(cells))[:each]] for cells in grids]).float()
    )


def propose(
    evidence: Evidence, whitening: CellWhitening, label: int, images: np.ndarray, random: np.random.Generator
) -> Iterator[Candidate]:
    subject, hosts = evidence.subject, evidence.others(label)
    traced = np.array([image for image in images if label in evidence.seen[image].gradients], int)
    if not len(traced):
        return
    own = np.union1d(random.permutation(traced)[: IMAGES // 2], random.permutation(images)[: IMAGES // 2])
    others = random.permutation(hosts)[:IMAGES]
    support = {image: evidence.support(image, label, whitening.mean) for image in np.intersect1d(own, traced)}
    yield from _patches(evidence, whitening, label, (own, others, hosts), support, random)
    shares = [
        (each * evidence.around(image, label)).sum() / (each.sum() + 1e-12) for image, each in support.items()
    ]
    yield Candidate(Surroundings(subject, label, images, hosts), float(np.mean(shares)) / 2)
    if strength := _cast_strength(evidence, label, own, others):
        change = colour_map(evidence, own, others)
        yield Candidate(Colour(subject, label, images, hosts, change), min(strength / 64, 1))


def colour_map(evidence: Evidence, members: np.ndarray, others: np.ndarray) -> ColourMap:
    source, target = (
        torch.cat([evidence.seen[image].colours.flatten(1).T[::3] for image in each[:IMAGES]])
        for each in (others, members)
    )
    return ColourMap.between(source, target)


def _cast_strength(evidence: Evidence, label: int, own: np.ndarray, others: np.ndarray) -> float:
    """In grey levels. It is 0 unless object and surroundings both differ, and in the same way."""
    parts = []
    for part in (0, 1):
        source, target = (_colours(evidence, label, each, part) for each in (others, own))
        parts.append(
            (source, ColourMap.between(source, target)) if min(len(source), len(target)) > 1 else None
        )
    if parts[0] is None or parts[1] is None:
        return 0
    pixels = torch.cat([parts[0][0], parts[1][0]])
    around, on_object = (pixels @ each.matrix.T + each.shift - pixels for _, each in (parts[0], parts[1]))
    shared = float((around * on_object).mean())
    alike = shared > 0.5 * float(max(around.square().mean(), on_object.square().mean()))
    return shared**0.5 if alike and shared >= VISIBLE_CAST**2 else 0


def _colours(evidence: Evidence, label: int, images: np.ndarray, part: int) -> Tensor:
    """The pixels around the objects for part 0, and those on them for part 1."""
    pixels, usual = [], edge_and_middle()[part]
    for image in images:
        region, where = evidence.subject.region(image, label), usual
        if region is not None:
            where = (resized(region[None], (COARSE, COARSE))[0] > 0.5) == bool(part)
        pixels.append(evidence.seen[image].colours[:, where].T[::3])
    return torch.cat(pixels)


def _patches(
    evidence: Evidence,
    whitening: CellWhitening,
    label: int,
    images: tuple[np.ndarray, np.ndarray, np.ndarray],
    support: dict[int, Tensor],
    random: np.random.Generator,
) -> Iterator[Candidate]:
    """The concepts of the cells that speak for the class, those with the most attribution first."""
    (own, others, hosts), subject, seen = images, evidence.subject, evidence.seen
    allowed = {image: allowed_cells(evidence, image, label) for image in own}
    weights = torch.cat(
        [(each * allowed[image] / (each.sum() + 1e-12)).flatten() for image, each in support.items()]
    )
    if int((weights > 0).sum()) < 2 * ATOMS:
        return
    chances = weights.double().numpy() / weights.double().numpy().sum()
    drawn = random.choice(len(weights), CELLS, p=chances)
    cells = torch.cat([seen[image].grid.flatten(0, 1) for image in support])[drawn].float()
    centres = cells[:1]
    if not (cells == centres).all():
        codes = learn_dictionary(cells, count=ATOMS, seed=int(random.integers(2**31))).codes(cells)
        centres = cells[codes.topk(CELLS // 20, 0).indices].mean(0)

    # Each concept becomes the mean of its own peaks, in the half of the class's images that have most of it.
    for _ in range(SHARPENINGS + 1):
        directions = centres - whitening.mean
        filters = whitening.filters(directions)
        maps = {image: whitening.maps(seen[image].grid, filters) * allowed[image][..., None] for image in own}
        peaks = [maps[image].flatten(0, 1).max(0) for image in own]
        scores = torch.stack([each.values for each in peaks])
        at_peaks = torch.stack(
            [seen[i].grid.flatten(0, 1)[each.indices] for i, each in zip(own, peaks, strict=True)]
        )
        best = scores.topk(max(len(own) // 3, 1), 0).indices
        centres = at_peaks[best, torch.arange(len(filters))].float().mean(0)

    elsewhere = torch.stack([whitening.maps(seen[image].grid, filters).amax((0, 1)) for image in others])
    thresholds = (elsewhere.quantile(0.5, 0) + scores.quantile(0.8, 0)) / 2
    attribution = torch.stack(
        [
            (_near_peak(maps[image]) * (seen[image].gradients[label].float() @ directions.T)).sum((0, 1))
            * (maps[image].amax((0, 1)) > thresholds)
            / (each.sum() + 1e-12)
            for image, each in support.items()
        ]
    ).mean(0)
    extents = torch.stack([(_near_peak(each) > 0).float().mean((0, 1)) for each in maps.values()])
    alike = torch.atleast_2d(torch.cat([each.flatten(0, 1) for each in maps.values()]).T.corrcoef()) > ALIKE
    kept: list[int] = []
    for atom in attribution.argsort(descending=True).tolist():
        has = (scores[:, atom] > thresholds[atom]).numpy()
        common_elsewhere = (elsewhere[:, atom] > thresholds[atom]).float().mean() > has.mean() / 2
        if len(kept) == PATCHES or attribution[atom] <= 0 or len(set(subject.groups[own[has]])) < ENOUGH:
            continue
        if common_elsewhere or alike[atom, kept].any() or extents[has, atom].median() > WIDESPREAD:
            continue
        kept.append(atom)
        lacking = np.setdiff1d(hosts, others[(elsewhere[:, atom] > thresholds[atom]).numpy()])
        boxes = {int(image): peak_box(maps[image][..., atom]) for image in own[has]}
        yield Candidate(
            Patch(subject, label, own[has], lacking, boxes), float(attribution[atom]), filters[atom]
        )


def allowed_cells(evidence: Evidence, image: int, label: int) -> Tensor:
    """A patch lies off the class's objects, if the labels say where those are."""
    off = evidence.off_object(image, label)
    return torch.ones(evidence.seen[image].grid.shape[:2]) if off is None else (off > 0.9).float()


def _near_peak(maps: Tensor) -> Tensor:
    """h × w × K, with 0 where a map is under half of its peak."""
    return maps.relu() * (maps > maps.amax((0, 1)) / 2)
