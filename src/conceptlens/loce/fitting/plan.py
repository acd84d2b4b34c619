"""Labelled images → the samples to fit. No pixel is decoded here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest

from conceptlens.data import masks
from conceptlens.data.dataset import Dataset, LabelledImage, Region, Rle, Tally
from conceptlens.data.image_file import AS_STORED, ImageFile
from conceptlens.data.intensity import PixelFormat
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.loce.settings import FitSettings
from conceptlens.options.declare import among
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
    kin: Rle | None = None  # of an object among others of its concept: all of them together
    id: str | None = None  # where `key` also depends on those, a key that does not


@dataclass(frozen=True, slots=True)
class ImageJob:
    """An image, the samples to fit in it, and the collectors that want to see it."""

    image: LabelledImage
    samples: tuple[Sample, ...]
    pixel_format: PixelFormat = AS_STORED
    collectors: tuple[str, ...] = ()

    @property
    def file(self) -> ImageFile:
        image = self.image
        return ImageFile(image.path, image.digest, image.size, image.upright, self.pixel_format)

    def without(self, keys: set[str]) -> "ImageJob":
        return replace(self, samples=tuple(sample for sample in self.samples if sample.key not in keys))


def plan(
    dataset: Dataset, settings: FitSettings, concepts: Sequence[str] | None, tally: Tally
) -> list[ImageJob]:
    """A job for every image, also those without samples, in a seeded order that depends on content alone."""
    whole_images = dataset.kind == "classes"
    if whole_images and (settings.method.published or settings.backgrounds):
        raise ConceptLensError(
            "These labels give each image a class, so no object has a background to be told from. "
            "Leave out --recipe and --context-free."
        )
    images = list(track(dataset.scan(tally), "Reading labels", dataset.length))
    found = concepts_in(images)
    wanted = found if concepts is None else set(among(concepts, found, "concept"))
    jobs = [
        ImageJob(image, tuple(_samples(image, settings, wanted, whole_images, tally))) for image in images
    ]
    if not any(job.samples for job in jobs):
        raise nothing_to_fit(tally)
    jobs = shuffled(jobs, settings.seed)
    return jobs if whole_images else _with_controls(jobs, settings.seed)


def concepts_in(images: Iterable[LabelledImage]) -> set[str]:
    return {region.concept for image in images for region in image.regions}


def nothing_to_fit(tally: Tally) -> ConceptLensError:
    return ConceptLensError("\n  ".join(["No sample can be fitted.", *tally.lines()]))


def shuffled(jobs: Iterable[ImageJob], seed: int) -> list[ImageJob]:
    return sorted(jobs, key=lambda job: (digest(str(seed), job.image.digest), job.image.name))


def lone_job(file: ImageFile, mask: Rle, concept: str) -> ImageJob:
    """An image from outside the study, with one mask."""
    image = LabelledImage(file.path.name, file.path, file.digest, file.size, ())
    return ImageJob(image, (Sample(_key(image, concept, mask, None), concept, mask),), file.pixel_format)


def _samples(
    image: LabelledImage, settings: FitSettings, concepts: set[str], whole_images: bool, tally: Tally
) -> Iterator[Sample]:
    by_concept = defaultdict(list)
    for region in image.regions:
        if region.concept in concepts:
            by_concept[region.concept].append(region)
    # An object that fills its image is still an object, and only the paper's recipes cannot fit it.
    may_fill = whole_images or (settings.per_object and not settings.method.published)
    for concept, regions in sorted(by_concept.items()):
        together = masks.union(region.mask for region in regions)
        surroundings = digest(together["counts"], image.void["counts"] if image.void else b"")
        parts = _instances(image, regions, tally) if settings.of_objects else [(together, regions)]
        for mask, members in parts:
            void, alone = image.void, mask["counts"] == together["counts"]
            if settings.per_instance and not alone:
                void = masks.union(filter(None, [void, masks.difference(together, mask)]))
            if image.void:
                mask = masks.difference(mask, image.void)
            inside, ignored = masks.area(mask), masks.area(void) if void else 0
            ordered = tuple(sorted(members, key=lambda region: (len(str(region.id)), str(region.id))))
            if inside == 0:
                tally.add("empty mask, skipped", f"{image.name} ({concept})")
            elif inside + ignored == image.size[0] * image.size[1] and not may_fill:
                tally.add("mask that leaves no background, skipped", f"{image.name} ({concept})")
            elif settings.per_object:
                own, kin = _key(image, concept, mask, None), None if alone else together
                yield Sample(digest(own, surroundings), concept, mask, void, ordered, kin=kin, id=own)
            else:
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

    def with_control(sample: Sample) -> Sample:
        return replace(sample, control=controls[sample.key]) if sample.key in controls else sample

    return [replace(job, samples=tuple(map(with_control, job.samples))) for job in jobs]
