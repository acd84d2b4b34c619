"""Turns a user's model, labels and options into a run that fits or checks a study."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from conceptlens.data.formats import open_dataset
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.check import Check, check_run
from conceptlens.loce.fitting.global_vectors import global_vectors
from conceptlens.loce.fitting.run import FitRequest, fit_study
from conceptlens.loce.fitting.statistics import content_hash
from conceptlens.loce.fitting.workers import RayCluster
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network, open_network
from conceptlens.options.declare import listed, pick
from conceptlens.options.fit import CheckOptions, FitOptions, LoceOptions
from conceptlens.options.labels import LabelOptions
from conceptlens.options.model import ModelOptions
from conceptlens.outputs import Output
from conceptlens.store import writer
from conceptlens.store.manifest import model_name


def fit(model: Any, data: Any, study: Path, options: FitOptions) -> None:
    label_options: Any = pick(options, LabelOptions)
    cluster, toward = _cluster(model, options), options.get("toward")
    FitSettings.chosen(pick(options, LoceOptions), None if toward is None else "to come")  # refuses early
    writer.existing(study)
    dataset = open_dataset(data, spool=study.absolute() / "images", **label_options)
    with open_network(model, **pick(options, ModelOptions)) as network:
        vectors = None if toward is None else global_vectors(toward, network)
        request = FitRequest(
            network=network,
            name=model_name(model),
            study=study,
            settings=FitSettings.chosen(
                pick(options, LoceOptions), content_hash(vectors) if vectors else None
            ),
            layers=_layers(network, options),
            concepts=_concepts(options),
            global_vectors=vectors,
            cluster=cluster,
            label_options=_as_json(label_options),
        )
        fit_study(request, lambda: dataset)


def check(model: Any, data: Any, options: CheckOptions, picture: Output | None = None) -> Check:
    """`picture` is not written here, but refused if it is one of the inputs."""
    settings = FitSettings.chosen(pick(options, LoceOptions))
    label_options: Any = pick(options, LabelOptions)
    with tempfile.TemporaryDirectory() as spool:
        dataset = open_dataset(data, spool=Path(spool), **label_options)
        with open_network(model, **pick(options, ModelOptions)) as network:
            layers, concepts = _layers(network, options), _concepts(options)
            return check_run(network, dataset, settings, layers, concepts, picture)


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
