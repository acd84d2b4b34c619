"""Converts fitting jobs to the rows of the study's index, and back."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptlens.data import masks
from conceptlens.data.dataset import LabelledImage, Rle
from conceptlens.data.images import file_digest
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.plan import ImageJob, Sample, shuffled
from conceptlens.store import writer
from conceptlens.store.folder import StudyFolder
from conceptlens.store.index import write_index

Row = dict[str, Any]


def write_jobs(study: Path, jobs: Sequence[ImageJob], concepts: Sequence[str] | None) -> tuple[str, str]:
    """Writes the index of `jobs`. Returns its name and the images' root, as `DataRecord` holds them."""
    ordered = sorted(jobs, key=lambda job: (job.image.name, job.image.digest))
    folders = {each: each.resolve() for each in {job.image.path.parent for job in ordered}}
    root = Path(os.path.commonpath(list(folders.values())))
    inside = {each: resolved.relative_to(root) for each, resolved in folders.items()}
    samples = (
        row
        for job in ordered
        for row in _sample_rows(job, (inside[job.image.path.parent] / job.image.path.name).as_posix())
    )
    regions = (row for job in ordered for row in _region_rows(job, concepts))
    return write_index(study, {"samples": samples, "regions": regions}), _stored_root(study, root)


def _stored_root(study: Path, root: Path) -> str:
    study = study.resolve()
    return root.relative_to(study).as_posix() if root.is_relative_to(study) else str(root)


def _row(image: LabelledImage, concept: str, mask: Rle) -> Row:
    height, width = image.size
    return {
        "image": image.name,
        "image_id": None if image.id is None else str(image.id),
        "height": height,
        "width": width,
        "concept": concept,
        "area": masks.area(mask) / (height * width),
        "box": masks.box(mask),
        "mask": mask["counts"],
    }


def _sample_rows(job: ImageJob, path: str) -> Iterator[Row]:
    for sample in job.samples:
        yield _row(job.image, sample.concept, sample.mask) | {
            "key": sample.key,
            "path": path,
            "digest": job.image.digest,
            "upright": job.image.upright,
            "annotation_ids": [str(region.id) for region in sample.regions],
            "void": sample.void and sample.void["counts"],
            "from_box": any(region.from_box for region in sample.regions),
        }


def _region_rows(job: ImageJob, concepts: Sequence[str] | None) -> Iterator[Row]:
    keys = {id(region): sample.key for sample in job.samples for region in sample.regions}
    for region in sorted(job.image.regions, key=lambda region: (region.concept, str(region.id))):
        if concepts is None or region.concept in concepts:
            row = _row(job.image, region.concept, region.mask)
            yield row | {
                "key": keys.get(id(region)),
                "annotation_id": str(region.id),
                "box": region.box or row["box"],
                "crowd": region.crowd,
                "from_box": region.from_box,
            }


def stored_jobs(folder: StudyFolder, seed: int) -> list[ImageJob]:
    """The study's images and samples, in a seeded order."""
    images: dict[tuple[str, str], tuple[LabelledImage, list[Sample]]] = {}
    for row in folder.samples.itertuples():
        size = [row.height, row.width]
        if (row.image, row.digest) not in images:
            path = folder.root / row.path
            image = LabelledImage(row.image, path, row.digest, (row.height, row.width), (), row.upright)
            images[row.image, row.digest] = image, []
        void = Rle(size=size, counts=row.void) if isinstance(row.void, bytes) else None
        sample = Sample(row.key, row.concept, Rle(size=size, counts=row.mask), void)
        images[row.image, row.digest][1].append(sample)
    return shuffled((ImageJob(image, tuple(samples)) for image, samples in images.values()), seed)


def check_unchanged(jobs: Sequence[ImageJob]) -> None:
    for image in (job.image for job in jobs):
        if not image.path.is_file():
            raise ConceptLensError(
                f"{image.path} is missing. If the images have moved, run `conceptlens relocate STUDY FOLDER`."
            )
        if file_digest(image.path) != image.digest:
            raise ConceptLensError(f"{image.path} has changed since the fit. Run `conceptlens fit` again.")


def relocate(folder: StudyFolder, images: Path | str) -> Path:
    """Points the study at its images' new folder, or at a folder above that, and returns their new root."""
    some = folder.samples.drop_duplicates("path")
    some = some.iloc[:: max(1, len(some) // 20)]
    parts = Path(folder.data.root).parts
    for depth in range(len(parts) + 1):
        root = Path(images).resolve().joinpath(*(part.strip("/\\") for part in parts[len(parts) - depth :]))
        files = [(root / path, content) for path, content in zip(some["path"], some["digest"], strict=True)]
        if 2 * sum(path.is_file() and file_digest(path) == content for path, content in files) > len(files):
            with writer.locked(folder.path):
                now = StudyFolder(folder.path)
                writer.commit(now.path, now.manifest, replace(now.data, root=_stored_root(now.path, root)))
            return root
    raise ConceptLensError(
        f"{images} does not hold the study's images, such as {some['path'].iat[0]}, with the same content."
    )
