"""Converts fitting jobs to the rows of the study's index, and back."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptlens.data import masks
from conceptlens.data.dataset import LabelledImage, Rle
from conceptlens.data.image_file import ImageFile
from conceptlens.data.images import Size, file_digest
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.plan import ImageJob, Sample, shuffled
from conceptlens.store import writer
from conceptlens.store.folder import StudyFolder
from conceptlens.store.index import write_index

Row = dict[str, Any]


def write_jobs(
    study: Path,
    jobs: Sequence[ImageJob],
    concepts: Sequence[str] | None,
    input_size: Callable[[ImageFile], Size],
) -> tuple[str, str]:
    """Writes the index of `jobs`. Returns its name and the images' root, as `DataRecord` holds them."""
    ordered = sorted(jobs, key=lambda job: (job.image.name, job.image.digest))
    folders = {each: each.resolve() for each in {job.image.path.parent for job in ordered}}
    root = Path(os.path.commonpath(list(folders.values())))
    inside = {each: resolved.relative_to(root) for each, resolved in folders.items()}
    paths = [(inside[job.image.path.parent] / job.image.path.name).as_posix() for job in ordered]
    images = [
        _image_row(job.image, path, input_size(job.file)) for job, path in zip(ordered, paths, strict=True)
    ]
    tables = {
        "images": images,
        "samples": (
            row for job, image in zip(ordered, images, strict=True) for row in _sample_rows(job, image)
        ),
        "regions": (
            row
            for job, image in zip(ordered, images, strict=True)
            for row in _region_rows(job, image, concepts)
        ),
    }
    return write_index(study, tables), _stored_root(study, root)


def _stored_root(study: Path, root: Path) -> str:
    study = study.resolve()
    return root.relative_to(study).as_posix() if root.is_relative_to(study) else str(root)


def _image_row(image: LabelledImage, path: str, input_size: Size) -> Row:
    return {
        "image": image.name,
        "image_id": None if image.id is None else str(image.id),
        "path": path,
        "digest": image.digest,
        "upright": image.upright,
        "height": image.size[0],
        "width": image.size[1],
        "input_height": input_size[0],
        "input_width": input_size[1],
        "split": image.split,
        "void": image.void and image.void["counts"],
    }


def _mask_row(image: Row, concept: str, mask: Rle) -> Row:
    """Each table takes the columns that it has."""
    area = masks.area(mask) / (image["height"] * image["width"])
    return image | {"concept": concept, "area": area, "box": masks.box(mask), "mask": mask["counts"]}


def _sample_rows(job: ImageJob, image: Row) -> Iterator[Row]:
    for sample in job.samples:
        own_void = None if sample.void is job.image.void else sample.void
        yield _mask_row(image, sample.concept, sample.mask) | {
            "key": sample.key,
            "id": sample.id or sample.key,
            "annotation_ids": [str(region.id) for region in sample.regions],
            "void": own_void and own_void["counts"],
            "from_box": any(region.from_box for region in sample.regions),
        }


def _region_rows(job: ImageJob, image: Row, concepts: Sequence[str] | None) -> Iterator[Row]:
    keys = {id(region): sample.key for sample in job.samples for region in sample.regions}
    for region in sorted(job.image.regions, key=lambda region: (region.concept, str(region.id))):
        if concepts is None or region.concept in concepts:
            row = _mask_row(image, region.concept, region.mask)
            yield row | {
                "key": keys.get(id(region)),
                "annotation_id": str(region.id),
                "box": region.box or row["box"],
                "crowd": region.crowd,
                "difficult": region.difficult,
                "from_box": region.from_box,
            }


def stored_jobs(folder: StudyFolder, seed: int) -> list[ImageJob]:
    """The study's samples with their images, in a seeded order."""
    kin = _stored_kin(folder) if folder.manifest.settings.get("per_object") else {}
    samples = defaultdict(list)
    image_voids = dict(zip(folder.images["image"], folder.images["void"], strict=True))
    for row in folder.samples.itertuples():
        size = [row.height, row.width]
        counts = row.void if isinstance(row.void, bytes) else image_voids[row.image]
        void = Rle(size=size, counts=counts) if isinstance(counts, bytes) else None
        mask, others = Rle(size=size, counts=row.mask), kin.get((row.image, row.concept))
        samples[row.image].append(Sample(row.key, row.concept, mask, void, kin=others))
    jobs = []
    for row in folder.images.itertuples():
        if row.image in samples:
            file = folder.image_file(row)
            image = LabelledImage(row.image, file.path, file.digest, file.size, (), file.upright)
            jobs.append(ImageJob(image, tuple(samples[row.image]), file.pixel_format))
    return shuffled(jobs, seed)


def _stored_kin(folder: StudyFolder) -> dict[tuple[str, str], Rle]:
    """By image and concept, where there are several objects: all of them together."""
    parts = defaultdict(list)
    for row in folder.regions.itertuples():
        parts[row.image, row.concept].append(Rle(size=[row.height, row.width], counts=row.mask))
    return {key: masks.union(each) for key, each in parts.items() if len(each) > 1}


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
