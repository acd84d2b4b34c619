"""A classifier and a folder → discovered concepts, their completeness and their ConceptSHAP values."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from conceptlens.concepts.discovery import summary as explanation
from conceptlens.concepts.discovery.classifier import Classifier, Files
from conceptlens.concepts.discovery.examples import Classes, FolderOrders, class_names, find_images
from conceptlens.concepts.discovery.explain import explain
from conceptlens.concepts.discovery.search import search_space
from conceptlens.concepts.discovery.shapley import is_exact
from conceptlens.concepts.discovery.task import Task, split_rows
from conceptlens.concepts.probe_set import ProbeSet, distinct_files
from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.models.network import Network
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import note
from conceptlens.store import discovery as store
from conceptlens.store.manifest import LayerShape, ModelRecord

FEWEST_IMAGES = 20
CLASS_TOKEN = (
    "Part of what the model sees passes this layer outside its grid, as in a class token. That part is held "
    "constant, so completeness says how much the grid's concepts keep without it."
)


@dataclass(frozen=True)
class DiscoverySettings:
    """What decides the result, beside the model and the images. None leaves the choice to `Effort`."""

    search: dict[str, list[float]]  # values to try, by field of `Hyperparameters`
    steps: int | None = None
    subsets: int | None = None
    max_images: int | None = None
    refit: bool = False
    unlabelled: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        search_space(2, **self.search)  # refuses bad values before the long work
        for name, least in (("steps", 1), ("subsets", 1), ("max_images", FEWEST_IMAGES), ("seed", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise ConceptLensError(f"--{name.replace('_', '-')} must be at least {least}, not {value}.")


@dataclass(frozen=True)
class DiscoveryJob:
    """Everything that is known before the images pass through the model."""

    classifier: Classifier
    files: Files
    folders: dict[Path, str | None]  # of every image, also of those outside the sample
    pairing: FolderOrders | None  # None without labels
    names: dict[int, str]
    options: DiscoverySettings
    tally: Tally
    reading: PixelOptions

    @property
    def key(self) -> str:
        images = [(content, self.folders[path]) for content, path in self.files]
        choices = [self.pairing and asdict(self.pairing), self.names, asdict(self.options)]
        if self.reading:
            choices.append({name: np.ravel(value).tolist() for name, value in self.reading.items()})  # type: ignore[call-overload]
        return digest(
            self.classifier.network.fingerprint, self.classifier.layer.name, json.dumps([images, choices])
        )


def prepare(
    network: Network,
    layer: str,
    folder: Path,
    classes: Classes,
    options: DiscoverySettings,
    reading: PixelOptions,
) -> DiscoveryJob:
    tally = Tally()
    folders = find_images(folder, options.unlabelled, tally)
    classifier = Classifier(network, layer)
    given, own = class_names(classes, classifier.classes), dict(enumerate(network.class_names or []))
    labels = sorted({name for name in folders.values() if name is not None})
    pairing = FolderOrders.of(labels, given, own, classifier.classes) if labels else None

    most = options.max_images or max(classifier.effort.images, FEWEST_IMAGES)
    files = sample_files(sorted(folders), most, options.seed, tally)
    return DiscoveryJob(classifier, files, folders, pairing, own | given, options, tally, reading)


def sample_files(paths: list[Path], most: int, seed: int, tally: Tally) -> Files:
    order = np.random.default_rng(seed).permutation(len(paths))
    for row in order[most:]:
        tally.add(f"left out of a random sample of {most:,} (--max-images sets its size)", paths[row].name)
    return distinct_files([paths[row] for row in order[:most]], tally)


def check_image_count(count: int) -> None:
    if count < FEWEST_IMAGES:
        raise ConceptLensError(
            f"Discovery needs at least {FEWEST_IMAGES} different images that can be read, and found "
            f"{count}. A few hundred give steady results."
        )


def discover(job: DiscoveryJob, model_name: str) -> tuple[store.Record, np.ndarray]:
    options, effort = job.options, job.classifier.effort
    task, names = _task(job)
    steps = options.steps or effort.steps(task.training_batch_size)
    subsets = options.subsets or effort.subsets(len(task.split.test))
    candidates = search_space(len(task.labels.unique()), **options.search)
    result = explain(task, candidates, steps, subsets, options.refit, options.seed)

    network, layer, found = job.classifier.network, job.classifier.layer, result.found
    record = store.Record(
        key=job.key,
        vectors=store.vectors_digest(result.vectors),
        model=ModelRecord.of(model_name, network),
        layer=LayerShape(layer.name, layer.channels, layer.height, layer.width),
        labelled=job.pairing is not None,
        images={name: len(rows) for name, rows in vars(task.split).items()},
        settings={
            **asdict(found.trials[found.chosen].settings),
            "duplicates": found.duplicates,
            "unused": found.unused,
            "steps": steps,
            "subsets": subsets,
            "exact": is_exact(len(result.vectors), subsets),
            "refit": options.refit,
            "seed": options.seed,
        },
        trials=explanation.trials(found),
        scores=explanation.scores(result),
        shap=result.values.mean(0).tolist(),
        standard_error=explanation.standard_errors(result.values),
        classes=explanation.classes(result, task.labels.numpy(), names),
        notes=job.tally.lines() + ([] if job.classifier.whole else [CLASS_TOKEN]),
    )
    return record, result.vectors


def _task(job: DiscoveryJob) -> tuple[Task, dict[int, str]]:
    """Passes the images through the model. Also returns the logits' names, the folders' among them."""
    images = ProbeSet(job.classifier.network, job.files, job.tally, job.reading)
    paths, grids, logits = job.classifier.read(images)
    for line in job.tally.lines():
        note(line)
    check_image_count(len(paths))
    labels, folders = logits.argmax(1), dict[int, str]()
    if job.pairing:
        labels, folders = job.pairing.labels([job.folders[path] for path in paths], logits)
    split = split_rows(labels, job.options.seed, images.groups())
    return Task(
        grids, logits, labels, job.classifier.head, split, job.classifier.network.device
    ), job.names | folders
