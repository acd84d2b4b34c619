"""Fits the demo: generated scenes with findings planted in them."""

from collections.abc import Sequence
from pathlib import Path

from conceptlens.data.dataset import Dataset
from conceptlens.data.formats import open_dataset
from conceptlens.data.scenes import HEIGHT, LABELS, WIDTH, draw_scenes
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.collectors import Offer
from conceptlens.loce.fitting.run import FitRequest, fit_study
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import open_network
from conceptlens.progress import note
from conceptlens.store import writer

MODEL = "timm:resnet18.a1_in1k"
LAYERS = ("layer1", "layer2", "layer3")  # in scenes this small, `layer4` also splits objects by position


def fit_demo(study: Path, seed: int, device: str | None, overwrite: bool, offers: Sequence[Offer]) -> None:
    """The scenes go into `study/scenes`. Those that are already there are kept, with any edits."""
    scenes = study.absolute() / "scenes"
    if (stored := writer.existing(study)) and stored.data and not scenes.is_dir():
        raise ConceptLensError(f"{study} holds another study. Choose a new folder for the demo.")

    def labels() -> Dataset:
        if (scenes / LABELS).exists() and not overwrite:
            note(f"The scenes and labels in {scenes} are kept. --overwrite draws them anew.")
        else:
            draw_scenes(scenes, seed=seed, overwrite=True)
        return open_dataset(scenes / LABELS)

    earlier = FitSettings.stored(stored.settings) if stored else None
    settings = FitSettings.chosen({"seed": seed}, earlier=earlier)
    with open_network(MODEL, size=(HEIGHT, WIDTH), device=device) as network:
        fit_study(FitRequest(network, MODEL, study, settings, LAYERS, offers=offers), labels)
