"""From a model and labelled images to a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conceptlens.api.arguments import Names, concept_names, listed, model_name, sort_options
from conceptlens.api.study import Study
from conceptlens.data.formats import open_dataset
from conceptlens.data.scenes import HEIGHT, WIDTH, draw_scenes
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.global_vectors import GlobalVectors, global_vectors
from conceptlens.loce.fitting.run import Fit, fit_study
from conceptlens.loce.fitting.statistics import content_hash
from conceptlens.loce.fitting.workers import Cluster
from conceptlens.loce.settings import Settings
from conceptlens.models.network import open_network
from conceptlens.naming.vocabulary import load_words
from conceptlens.store import writer

DEMO_MODEL = "timm:resnet18.a1_in1k"
DEMO_LAYERS = ("layer1", "layer2", "layer3")  # in scenes this small, `layer4` also splits objects by position


def fit(
    model: Any,
    data: Any,
    out: Path | str,
    *,
    layers: Names = None,
    concepts: Names = None,
    toward: Path | str | GlobalVectors | None = None,
    ray: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Study:
    """Fits a LoCE for every sample and layer into the folder `out`.

    Called again, it resumes, and follows added images and edited labels.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        data: A label file, a data set's folder, or an iterable of images with masks.
        layers: Names from `named_modules()`. By default a middle, a deep and the last layer.
        concepts: Only these. By default all.
        toward: For `start="global"` and `pull`: an earlier study, or vectors by layer and concept.
        ray: A Ray cluster's address, or "local". `workers` is the number of its workers.
        options: For the fit: `recipe`, `seed`, `per_instance`, `combine`, `backgrounds`, `start`,
            `resolution`, `loss`, `pull`. For the labels: `images`, `format`, `split`, `boxes`, `class_names`.
            For the model: `size`, `weights`, `device`, `precision` and the others of `ModelOptions`.
    """
    settings, data_options, model_options = sort_options(options)
    if workers is not None and not ray:
        raise ConceptLensError("--workers is for a Ray cluster. Add --ray local or --ray ADDRESS.")
    cluster = Cluster(ray, workers, model, model_options) if ray else None
    study = Path(out)
    writer.existing(study)
    dataset = open_dataset(data, spool=study.absolute() / "images", **data_options)
    with open_network(model, **model_options) as network:
        vectors = None if toward is None else global_vectors(toward, network)
        request = Fit(
            network,
            model_name(model),
            study,
            Settings(**settings, toward=None if vectors is None else content_hash(vectors)),
            listed(layers, "layers"),
            concept_names(concepts),
            vectors,
            cluster,
        )
        fit_study(request, lambda: dataset)
    return Study(study, model=model)


def run(
    model: Any,
    data: Any,
    out: Path | str,
    *,
    names: bool = True,
    predictions: Path | str | None = None,
    min_score: float | None = None,
    encoder: str | None = None,
    vocabulary: Path | str | Sequence[str] | None = None,
    crops: int | None = None,
    **options: Any,
) -> Study:
    """The main job: `fit`, then `Study.report`, which writes `report.html` into `out`."""
    if predictions not in (None, "model") and not Path(str(predictions)).is_file():
        raise ConceptLensError(f"There is no file {predictions}. Give a COCO results file, or `model`.")
    if vocabulary is not None:
        load_words(vocabulary)  # a mistake here should not wait for the fit
    study = fit(model, data, out, **options)
    study.report(
        names=names,
        predictions=predictions,
        min_score=min_score,
        device=options.get("device"),
        encoder=encoder,
        vocabulary=vocabulary,
        crops=crops,
    )
    return study


def demo(out: Path | str, *, names: bool = True, seed: int = 0, device: str | None = None) -> Study:
    """The main job on generated scenes, which go into `out/scenes`, with findings planted in them."""
    study = Path(out)
    scenes = study.absolute() / "scenes"
    if (stored := writer.existing(study)) and stored.data and not scenes.is_dir():
        raise ConceptLensError(f"{study} holds another study. Choose a new folder for the demo.")
    with open_network(DEMO_MODEL, size=(HEIGHT, WIDTH), device=device) as network:
        request = Fit(network, DEMO_MODEL, study, Settings(seed=seed), DEMO_LAYERS)
        fit_study(request, lambda: open_dataset(draw_scenes(scenes, seed=seed).labels))
    result = Study(study)
    result.report(names=names, device=device)
    return result
