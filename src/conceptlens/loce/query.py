"""The LoCE of a mask on an image that is not in the study."""

from pathlib import Path

import numpy as np

from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.plan import lone_job
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.settings import FitSettings
from conceptlens.options.model import ReopenOptions
from conceptlens.store.folder import StudyFolder


def embed(
    folder: StudyFolder,
    image: Path | str,
    mask: Rle,
    layer: str,
    options: ReopenOptions | None = None,
    concept: str = "",
) -> np.ndarray:
    """`concept` matters only in a study that was fitted toward global vectors."""
    whole = masks.area(mask) == mask["size"][0] * mask["size"][1]
    if not masks.area(mask) or (whole and FitSettings.stored(folder.manifest.settings).method.published):
        raise ConceptLensError(
            "The mask is empty or covers the whole image. A LoCE needs object and background."
        )
    job = lone_job(ImageFile.at(image, pixel_format=folder.pixel_format), mask, concept)
    with reopen(folder, options) as network:
        fitter = fitter_of(folder, network, layer)
        columns = fitter.fit([job], fitter.loader.pixels(job.file)[None]).layers[layer]
    if not np.isfinite(columns["vectors"]).all():
        raise ConceptLensError(
            f"Layer {layer} gives no finite LoCE for this mask. Try another layer or mask."
        )
    return columns["vectors"][0]
