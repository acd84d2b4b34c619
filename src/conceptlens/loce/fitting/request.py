"""Turns a user's model, labels and options into a run that fits or checks a study."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from conceptlens.data.dataset import Dataset
from conceptlens.data.formats import open_dataset
from conceptlens.data.intensity import PixelFormat
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.check import Check, check_run
from conceptlens.loce.fitting.collectors import FeedingChoice, Offer
from conceptlens.loce.fitting.global_vectors import global_vectors
from conceptlens.loce.fitting.run import FitRequest, fit_study, own_layers
from conceptlens.loce.fitting.statistics import content_hash
from conceptlens.loce.fitting.workers import RayCluster
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network, open_network
from conceptlens.options.declare import listed, pick
from conceptlens.options.fit import CheckOptions, FitOptions, LoceOptions
from conceptlens.options.labels import LabelOptions
from conceptlens.options.model import ModelOptions
from conceptlens.options.pixels import PixelOptions
from conceptlens.outputs import Output
from conceptlens.store import writer
from conceptlens.store.manifest import Manifest, model_name

# Where a study's model chose these itself, the command that made the study does not name them.
INPUT_SIZE = ("size", "size_limits", "fixed_size")
NORMALISATION = ("mean", "std", "pixel_range", "bgr", "preprocess")


def fit(
    model: Any,
    data: Any,
    study: Path,
    options: FitOptions,
    offers: Sequence[Offer] = (),
    feeding: FeedingChoice | None = None,
) -> None:
    """What the options leave open stays as it is in a study that exists, whatever the defaults are today."""
    label_options: Any = pick(options, LabelOptions)
    cluster, toward = _cluster(model, options), options.get("toward")
    earlier = writer.existing(study)
    earlier = earlier if earlier and writer.has_fits(study, earlier) else None
    settings = partial(
        FitSettings.chosen,
        pick(options, LoceOptions),
        earlier=FitSettings.stored(earlier.settings) if earlier else None,
    )
    settings(None if toward is None else "to come")  # refuses bad settings before the model is loaded
    pixel_format = _pixel_format(options)
    dataset = open_dataset(data, spool=study.absolute() / "images", **label_options)
    with _open(model, dataset, _model_options(options, earlier)) as network:
        vectors = None if toward is None else global_vectors(toward, network)
        request = FitRequest(
            network=network,
            name=model_name(model),
            study=study,
            settings=settings(content_hash(vectors) if vectors else None),
            layers=_layers(network, options) or (own_layers(earlier) if earlier else None),
            concepts=_concepts(options),
            global_vectors=vectors,
            cluster=cluster,
            label_options=_as_json(label_options),
            pixel_format=pixel_format,
            group_by=_group_by(options, earlier),
            offers=offers,
            feeding=feeding,
        )
        fit_study(request, lambda: dataset)


def check(model: Any, data: Any, options: CheckOptions, picture: Output | None = None) -> Check:
    """`picture` is not written here, but refused if it is one of the inputs."""
    settings, pixel_format = FitSettings.chosen(pick(options, LoceOptions)), _pixel_format(options)
    label_options: Any = pick(options, LabelOptions)
    with tempfile.TemporaryDirectory() as spool:
        dataset = open_dataset(data, spool=Path(spool), **label_options)
        with _open(model, dataset, pick(options, ModelOptions)) as network:
            layers, concepts = _layers(network, options), _concepts(options)
            return check_run(network, dataset, settings, layers, concepts, pixel_format, picture)


def _open(model: Any, dataset: Dataset, options: ModelOptions) -> AbstractContextManager[Network]:
    """Small objects need a large input. Where the image is the object, the model's own size does."""
    return open_network(model, native_size=dataset.kind == "classes", **options)


def _model_options(options: FitOptions, earlier: Manifest | None) -> ModelOptions:
    chosen: Any = pick(options, ModelOptions)
    stored = earlier.model.options if earlier else {}
    for names in (INPUT_SIZE, NORMALISATION):
        if chosen.keys().isdisjoint(names):
            chosen |= {name: stored[name] for name in names if name in stored}
    return chosen


def _group_by(options: FitOptions, earlier: Manifest | None) -> str | None:
    """The study remembers its rule. An empty one forgets it."""
    if (rule := options.get("group_by")) is not None:
        return rule or None
    return earlier.data.group_by if earlier and earlier.data else None


def _pixel_format(options: CheckOptions) -> PixelFormat:
    given: Any = pick(options, PixelOptions)
    return PixelFormat(**given)


def _cluster(model: Any, options: FitOptions) -> RayCluster | None:
    if address := options.get("ray"):
        return RayCluster(address, options.get("workers"), model, dict(pick(options, ModelOptions)))
    if options.get("workers") is not None:
        raise ConceptLensError("--workers is for a Ray cluster. Add --ray with `local` or an address.")
    return None


def _layers(network: Network, options: CheckOptions) -> list[str] | None:
    layers = options.get("layers")
    if callable(layers):  # one module, which may itself be a sequence of modules
        layers = [layers]
    chosen = listed(layers, "layers")
    return chosen and [network.layer_name(layer) for layer in chosen]


def _concepts(options: CheckOptions) -> list[str] | None:
    names = listed(options.get("concepts"), "concepts")
    return names and [clean_name(name) for name in names]


def _as_json(options: LabelOptions) -> dict[str, Any]:
    """The options as they hold from any working folder."""
    stored: dict[str, Any] = dict(options)
    for name in ("images", "class_names"):
        if isinstance(stored.get(name), str | os.PathLike):
            stored[name] = str(Path(stored[name]).absolute())
    return json.loads(json.dumps(stored, default=lambda names: [str(name) for name in names]))
