"""The global vectors that `paper` LoCEs can start from, or be pulled toward."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network
from conceptlens.store.folder import StudyFolder

GlobalVectors = Mapping[str, Mapping[str, np.ndarray]]  # by layer and concept


def global_vectors(source: Path | str | GlobalVectors, network: Network) -> dict[str, Tensor]:
    """Given vectors, or an earlier study's GloCEs, under the names that `Statistics` uses."""
    if not isinstance(source, Mapping):
        source = _gloces(StudyFolder(source), network)
    else:
        for layer, vectors in source.items():
            channels = network.layer(layer).channels
            for concept, vector in vectors.items():
                if np.shape(vector) != (channels,) or not np.isfinite(np.asarray(vector)).all():
                    raise ConceptLensError(
                        f"The vector of {concept!r} in {layer} needs {channels} finite numbers."
                    )
    return {
        f"global/{layer}/{concept}": torch.tensor(np.asarray(vector), dtype=torch.float32)
        for layer, vectors in source.items()
        for concept, vector in vectors.items()
    }


def _gloces(folder: StudyFolder, network: Network) -> GlobalVectors:
    manifest = folder.manifest
    if (
        manifest.model.fingerprint != network.fingerprint
        or FitSettings.stored(manifest.settings).method.whitened
    ):
        raise ConceptLensError(
            f"--toward needs a study of the same model and size with the recipe paper or released, "
            f"and {folder.path} is none."
        )
    members = folder.samples.groupby("concept").indices
    found: dict[str, dict[str, np.ndarray]] = {}
    for layer in folder.layers:
        fits = folder.fits(layer)
        # A concept whose fits all failed keeps its mean all the same, so that its samples can be fitted.
        usable = {
            name: rows[fits.ok[rows]] if fits.ok[rows].any() else rows for name, rows in members.items()
        }
        found[layer] = {name: np.nan_to_num(fits.vectors[rows]).mean(0) for name, rows in usable.items()}
    return found
