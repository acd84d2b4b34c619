"""Applies the grouping of images to a study."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
from scipy.sparse import csr_array, eye_array

from conceptlens.analysis.groups import DESCRIPTOR_SIZE, Groups, descriptor, find_groups
from conceptlens.analysis.groups.names import groups_by_rule
from conceptlens.data.dataset import Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.loce.fitting.collectors import ArrayCollector, Occasion, Seen
from conceptlens.progress import track
from conceptlens.store.folder import Arrays, StudyFolder
from conceptlens.store.image_arrays import ImageArrays

NAME = "descriptors"
VERSION = 1  # goes up whenever the same descriptors would give other groups
SIDE = 320  # at which an image is decoded for its descriptor, where the fit has left none


def descriptors_of(pixels: np.ndarray) -> list[np.ndarray]:
    """Of a batch of a network's inputs, B × C × H × W."""
    three = [band % pixels.shape[1] for band in range(3)]
    return [descriptor(np.stack([image[band] for band in three], axis=-1)) for image in pixels]


def _collect(seen: Seen) -> list[Arrays]:
    return [{"descriptor": each} for each in descriptors_of(seen.pixels.numpy())]


def descriptor_collector(occasion: Occasion) -> ArrayCollector:
    """Also refuses a `--group-by` that does not fit the images' names, before the long pass."""
    if occasion.group_by:
        groups_by_rule([image.name for image in occasion.images], occasion.group_by)
    return ArrayCollector(occasion.study, NAME, "pixels", _collect)


def groups_of(folder: StudyFolder, group_by: str | None = None) -> Groups:
    """For the rows of `folder.images`. Without `group_by`, the rule that the study remembers applies."""
    group_by, images = group_by or folder.data.group_by, folder.images

    def compute() -> Arrays:
        found = find_groups(
            _descriptors(folder), images["image"].tolist(), images["digest"].tolist(), group_by
        )
        return {each.name: getattr(found, each.name) for each in fields(Groups) if each.name != "group_by"}

    return Groups(
        **folder.cached("groups", (VERSION, group_by, folder.data.root), compute), group_by=group_by
    )


def adjacency(groups: Groups) -> csr_array | None:
    """Groups × groups: True for a group and itself, and where stretches of a video follow each other.

    None if there is no video.
    """
    framed = groups.stretch >= 0
    if not framed.any():
        return None
    shape = groups.count, int(groups.stretch.max()) + 1
    holds = csr_array((np.ones(framed.sum()), (groups.group[framed], groups.stretch[framed])), shape)
    followed = holds[:, :-1] @ holds[:, 1:].T
    return (followed + followed.T + eye_array(groups.count)).tocsr() > 0


def _descriptors(folder: StudyFolder) -> np.ndarray:
    kept = ImageArrays(folder.path, NAME)
    files = [folder.image_file(line) for line in folder.images.itertuples()]
    found = np.zeros((len(files), DESCRIPTOR_SIZE), np.uint8)
    lacking = []
    for at, file in enumerate(files):
        if arrays := kept.get(file):
            found[at] = arrays["descriptor"]
        else:
            lacking.append(at)
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(_from_file, [files[at] for at in lacking])
        for at, each in zip(lacking, track(made, "Looking for copies", len(lacking)), strict=True):
            found[at] = each
    return found


def _from_file(file: ImageFile) -> np.ndarray:
    """A lost image is blank, and then a copy only of files with its content."""
    try:
        return descriptor(np.asarray(file.read((SIDE, SIDE))))
    except Unusable:
        return descriptor(np.zeros((SIDE, SIDE, 3), np.uint8))
