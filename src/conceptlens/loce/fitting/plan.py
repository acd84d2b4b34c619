"""Labelled images → the samples to fit. No pixel is decoded here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path

from conceptlens.data import masks
from conceptlens.data.dataset import Dataset, LabelledImage, Region, Rle, Tally
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.files import digest
from conceptlens.loce.settings import FitSettings
from conceptlens.progress import track

CONTROLS = 200


@dataclass(frozen=True, slots=True)
class Sample:
    key: str
    concept: str
    mask: Rle
    void: Rle | None = None  # never overlaps the mask
    regions: tuple[Region, ...] = ()
    control: "Sample | None" = None  # a sample of another image, whose mask is fitted here as a control


@dataclass(frozen=True, slots=True)
class ImageJob:
    """An image and its samples."""

    image: LabelledImage
    samples: tuple[Sample, ...]

    @property
    def file(self) -> ImageFile:
        return ImageFile(self.image.path, self.image.digest, self.image.size, self.image.upright)

    def without(self, keys: set[str]) -> "ImageJob":
        return ImageJob(self.image, tuple(sample for sample in self.samples if sample.key not in keys))


def plan(
    dataset: Dataset, settings: FitSettings, concepts: Sequence[str] | None, tally: Tally
) -> list[ImageJob]:
    """A job for every image, also those without samples, in a seeded order that depends on content alone."""
    jobs = []
    found: set[str] = set()
    for image in track(dataset.scan(tally), "Reading labels", dataset.length):
        found.update(region.concept for region in image.regions)
        jobs.append(ImageJob(image, tuple(_samples(image, settings.per_instance, concepts, tally))))
    for concept in concepts or ():
        if concept not in found:
            raise unknown("concept", concept, sorted(found))
    if not any(job.samples for job in jobs):
        raise nothing_to_fit(tally)
    return _with_controls(shuffled(jobs, settings.seed), settings.seed)


def nothing_to_fit(tally: Tally) -> ConceptLensError:
    return ConceptLensError("\n  ".join(["No sample can be fitted.", *tally.lines()]))


def shuffled(jobs: Iterable[ImageJob], seed: int) -> list[ImageJob]:
    return sorted(jobs, key=lambda job: (digest(str(seed), job.image.digest), job.image.name))


def lone_job(path: Path, content: str, mask: Rle, concept: str) -> ImageJob:
    """An image from outside the study, with one mask."""
    image = LabelledImage(path.name, path, content, (mask["size"][0], mask["size"][1]), ())
    return ImageJob(image, (Sample(_key(image, concept, mask, None), concept, mask),))


def _samples(
    image: LabelledImage, per_instance: bool, concepts: Sequence[str] | None, tally: Tally
) -> Iterator[Sample]:
    by_concept = defaultdict(list)
    for region in image.regions:
        if concepts is None or region.concept in concepts:
            by_concept[region.concept].append(region)
    for concept, regions in sorted(by_concept.items()):
        whole = masks.union(region.mask for region in regions)
        parts = _instances(image, regions, tally) if per_instance else [(whole, regions)]
        for mask, members in parts:
            void = image.void
            if mask["counts"] != whole["counts"]:
                void = masks.union(filter(None, [void, masks.difference(whole, mask)]))
            if image.void:
                mask = masks.difference(mask, image.void)
            inside, ignored = masks.area(mask), masks.area(void) if void else 0
            if inside == 0:
                tally.add("empty mask, skipped", f"{image.name} ({concept})")
            elif inside + ignored == image.size[0] * image.size[1]:
                tally.add("mask that leaves no background, skipped", f"{image.name} ({concept})")
            else:
                ordered = tuple(sorted(members, key=lambda region: (len(str(region.id)), str(region.id))))
                yield Sample(_key(image, concept, mask, void), concept, mask, void, ordered)


def _instances(image: LabelledImage, regions: list[Region], tally: Tally) -> list[tuple[Rle, list[Region]]]:
    """Annotations with the very same mask are one object."""
    objects = defaultdict(list)
    for region in regions:
        if region.crowd:
            tally.add("crowd, which is no single object, ignored", f"{image.name} #{region.id}")
        else:
            objects[region.mask["counts"]].append(region)
    return [(same[0].mask, same) for _, same in sorted(objects.items())]


def _key(image: LabelledImage, concept: str, mask: Rle, void: Rle | None) -> str:
    seen = f"{image.upright} {image.size[0]} {image.size[1]}"
    return digest(image.name, image.digest, seen, concept, mask["counts"], void["counts"] if void else b"")


def _with_controls(jobs: list[ImageJob], seed: int) -> list[ImageJob]:
    """Gives each sample of a seeded subsample the next one's mask from another image."""
    pairs = ((job.image.digest, sample) for job in jobs for sample in job.samples)
    chosen = nsmallest(CONTROLS, pairs, key=lambda pair: digest(str(seed), pair[1].key))
    controls = {
        sample.key: next((other for there, other in chosen[at:] + chosen[:at] if there != here), None)
        for at, (here, sample) in enumerate(chosen)
    }
    return [
        ImageJob(
            job.image,
            tuple(replace(s, control=controls[s.key]) if s.key in controls else s for s in job.samples),
        )
        for job in jobs
    ]
