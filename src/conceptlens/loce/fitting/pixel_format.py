"""Decides how a study's images become eight bits. Once it has a fit, that stays as it is."""

from collections.abc import Sequence
from dataclasses import replace

from conceptlens.data.image_survey import measure
from conceptlens.data.intensity import PixelFormat
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.store.manifest import Manifest


def pixel_format_for(
    jobs: Sequence[ImageJob], asked: PixelFormat, channels: int, seed: int, fitted: Manifest | None = None
) -> PixelFormat:
    """`fitted` is the manifest of a study that has fits already."""
    if fitted:
        stored = PixelFormat.from_json(fitted.pixel_format)
        for name in ("range", "bands"):
            if getattr(asked, name) not in (None, getattr(stored, name)):
                raise ConceptLensError(f"The study was fitted with another --{name}. Choose another folder.")
        if stored != PixelFormat():
            return stored
    measured = measure([job.image.path for job in jobs], asked.range, asked.bands, channels, seed)
    if fitted and fitted.pixel_format is None and measured != PixelFormat():
        return PixelFormat(
            note="This study scales each deep image on its own. For one window for all, fit a new study."
        )
    return measured


def read_as(jobs: Sequence[ImageJob], pixel_format: PixelFormat) -> list[ImageJob]:
    return [replace(job, pixel_format=pixel_format) for job in jobs]
