"""The output of a study's own detector. It is kept by image content, so an edited label costs no pass."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from conceptlens.errors import ConceptLensError
from conceptlens.failures.classes import concept_by_id, concept_by_name
from conceptlens.failures.detections import DetectionTable
from conceptlens.failures.matching import BOX
from conceptlens.progress import bar
from conceptlens.store.folder import CACHE, StudyFolder
from conceptlens.store.shards import DamagedFile, read_table, write_table
from conceptlens.wording import listing

if TYPE_CHECKING:
    from conceptlens.loce.fitting.plan import ImageJob
    from conceptlens.models.network import Network

PLACEHOLDER = re.compile(r"(LABEL_)?\d+")
BY_NAME = "Give a COCO results file with a `category_name` in each entry."
COLUMNS = 6  # x0, y0, x1, y1 as shares of the image, score, label

Content = tuple[str, bool]  # an image's digest, and whether it is read upright
Output = dict[Content, np.ndarray]


def own_detections(folder: StudyFolder, model: Any = None, device: str | None = None) -> DetectionTable:
    images = folder.samples.drop_duplicates("image")
    contents = list(zip(images["digest"], images["upright"].tolist(), strict=True))
    path = folder.path / CACHE / f"detections.{folder.manifest.model.fingerprint}.parquet"
    output, names = _read(path)
    concepts = set(folder.regions["concept"].unique())
    # Where a concept has no class, the user may have named one since, which changes no weight.
    if not output.keys() >= set(contents) or not concepts <= set(map(concept_by_name(folder), names)):
        names = _complete(folder, output, path, model, device)

    found = [output[content] for content in contents]
    image = np.repeat(np.arange(len(found)), [len(each) for each in found])
    values = np.concatenate(found).astype(float)
    corners = values[:, :4].clip(0, 1) * np.tile(images[["width", "height"]].to_numpy()[image], 2)
    table = pd.DataFrame(np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]), columns=BOX)
    table = table.assign(score=values[:, 4], image=images["image"].to_numpy()[image])
    labels = pd.Series(values[:, 5].astype(int))
    notes = [
        "The detector saw each image as the study did, stretched to {}x{}.".format(
            *folder.manifest.model.size
        )
    ]
    if not names:
        if not any(isinstance(id, int) for id, _ in folder.data.categories):
            raise ConceptLensError(f"The detector's classes have no names, and the labels no ids. {BY_NAME}")
        notes.append("The detector's classes have no names, so they are read as the labels' categories.")
        named = labels.astype("category").map(concept_by_id(folder)).astype("str")
        return DetectionTable("the model", table.assign(concept=named, id=labels), concepts, notes)
    classes = _classes(folder, names)
    if unknown := sorted(concepts - set(classes)):
        notes.append(f"Left out, as the detector has no class for them: {listing(unknown, 8)}.")
    named = labels.map(dict(enumerate(classes))).fillna("an unnamed class")
    return DetectionTable("the model", table.assign(concept=named), concepts & set(classes), notes)


def _classes(folder: StudyFolder, names: list[str]) -> list[str]:
    classes, concepts = list(map(concept_by_name(folder), names)), folder.regions["concept"].unique().tolist()
    if set(classes).isdisjoint(concepts):
        raise ConceptLensError(
            f"The detector's classes ({listing(names)}) are none of the study's concepts "
            f"({listing(concepts)}). {BY_NAME}"
        )
    return classes


def _complete(folder: StudyFolder, output: Output, path: Path, model: Any, device: str | None) -> list[str]:
    """Adds the images that `output` lacks, and returns the names of the classes, if they have any."""
    from conceptlens.loce.fitting.index_rows import check_unchanged, stored_jobs
    from conceptlens.loce.fitting.reopen import reopen

    jobs = {_content(job): job for job in stored_jobs(folder, 0) if _content(job) not in output}
    check_unchanged(list(jobs.values()))
    with reopen(folder, {"model": model, "device": device}) as network:
        names = [str(name).strip() or "unnamed" for name in network.class_names or []]
        names = [] if all(map(PLACEHOLDER.fullmatch, names)) else names
        if names and network.detects:
            _classes(folder, names)  # refuses before the long pass
        try:
            output.update(_detect(network, list(jobs.values())))
        finally:  # an interrupted pass resumes
            _write(path, output, names)
    return names


def _content(job: "ImageJob") -> Content:
    return job.image.digest, bool(job.image.upright)


def _detect(network: "Network", jobs: list["ImageJob"]) -> Iterator[tuple[Content, np.ndarray]]:
    from conceptlens.loce.fitting.stream import stream

    with bar("Detecting", len(jobs)) as advance:
        for batch, pixels in stream(network, jobs):
            for job, found in zip(batch, network.detect(pixels), strict=True):
                values = np.column_stack([part.cpu().numpy() for part in found]).astype(np.float32)
                yield _content(job), values[np.isfinite(values).all(1)]
            advance(len(batch))


def _read(path: Path) -> tuple[Output, list[str]]:
    try:
        table = read_table(path)
    except DamagedFile:
        return {}, []
    contents = zip(table["digest"].to_pylist(), table["upright"].to_pylist(), strict=True)
    found = (each.reshape(-1, COLUMNS) for each in table["found"].to_numpy())
    return dict(zip(contents, found, strict=True)), json.loads(table.schema.metadata[b"classes"])


def _write(path: Path, output: Output, names: list[str]) -> None:
    """The cache only saves time: a study that is read-only does without it."""
    if output:
        digests, upright = zip(*output, strict=True)
        columns = {"digest": digests, "upright": upright, "found": [each.ravel() for each in output.values()]}
        with suppress(OSError):
            write_table(path, pa.table(columns, metadata={"classes": json.dumps(names)}))
