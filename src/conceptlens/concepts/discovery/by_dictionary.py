"""Any model and a folder → a dictionary of concepts, and what each of the model's classes owes to them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from conceptlens.concepts.attribution.classes import NoGradient, attribute_classes
from conceptlens.concepts.attribution.request import output_names
from conceptlens.concepts.dictionary import DEFAULT_COUNT, CellSample, learn_dictionary
from conceptlens.concepts.discovery.classifier import Files
from conceptlens.concepts.discovery.examples import find_images
from conceptlens.concepts.discovery.run import check_image_count, sample_files
from conceptlens.concepts.probe_set import ProbeSet
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network
from conceptlens.options.concepts import DiscoverOptions
from conceptlens.options.declare import pick
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import note
from conceptlens.store import discovery as store
from conceptlens.store.manifest import LayerShape, ModelRecord

MOST_IMAGES, MOST_CONCEPTS = 1000, 500
ONLY_FOR_THE_PAPER = ("thresholds", "closeness", "separation", "steps", "subsets", "refit")


@dataclass(frozen=True)
class DictionaryJob:
    network: Network
    layer: str
    files: Files
    count: int
    seed: int
    names: dict[int, str]
    tally: Tally
    reading: PixelOptions

    @property
    def key(self) -> str:
        reading = {name: np.ravel(value).tolist() for name, value in self.reading.items()}  # type: ignore[call-overload]
        choices = [store.DICTIONARY, self.count, self.seed, self.names, reading]
        return digest(
            self.network.fingerprint, self.layer, json.dumps(choices), *(each for each, _ in self.files)
        )


def concept_count(options: DiscoverOptions) -> int:
    """Also refuses the options that a dictionary has no use for."""
    for name in ONLY_FOR_THE_PAPER:
        if options.get(name) is not None:
            raise ConceptLensError(f"--{name} belongs to the paper's method. Leave it out for a dictionary.")
    given = options.get("counts")
    counts = np.ravel(DEFAULT_COUNT if given is None else given)
    if len(counts) != 1 or counts[0] not in range(1, MOST_CONCEPTS + 1):
        raise ConceptLensError(f"For a dictionary, --counts is one whole number from 1 to {MOST_CONCEPTS}.")
    return int(counts[0])


def prepare_dictionary(network: Network, layer: str, folder: Path, options: DiscoverOptions) -> DictionaryJob:
    tally, seed = Tally(), options.get("seed") or 0
    paths = sorted(find_images(folder, True, tally))
    return DictionaryJob(
        network=network,
        layer=network.layer(layer).name,
        files=sample_files(paths, options.get("max_images") or MOST_IMAGES, seed, tally),
        count=concept_count(options),
        seed=seed,
        names=output_names(network, options.get("classes")),
        tally=tally,
        reading=pick(options, PixelOptions),
    )


def discover_dictionary(job: DictionaryJob, model_name: str) -> tuple[store.DictionaryRecord, np.ndarray]:
    network, images = job.network, ProbeSet(job.network, job.files, job.tally, job.reading)
    sample, files = CellSample(len(images.files), job.seed), []
    for read, pixels in images.batches("Reading images"):
        sample.add(network.grids(pixels, [job.layer])[job.layer])
        files += read
    notes = job.tally.lines()
    for line in notes:
        note(line)
    check_image_count(len(files))
    cells, model = sample.cells, ModelRecord.of(model_name, network)
    dictionary = learn_dictionary(cells, job.count, job.seed)
    codes, centred = dictionary.codes(cells), cells - dictionary.centre
    # The filters get unit length, as all discovered vectors have. The directions make up for it.
    lengths = dictionary.filters.norm(dim=1, keepdim=True)
    filters, biases, directions = (
        each.numpy(force=True)
        for each in (
            dictionary.filters / lengths,
            dictionary.biases / lengths[:, 0],
            dictionary.atoms * lengths,
        )
    )
    names = [f"concept {number}" for number in range(len(filters))]
    vectors = ConceptVectors(job.layer, filters, biases, names, model, directions=directions)
    attribution = []
    try:
        if network.task:
            table = attribute_classes(Loader(network), files, vectors, job.names, seed=job.seed)
            attribution = table.drop(columns="name").to_dict("records")
    except NoGradient as error:
        notes.append(f"The concepts are not attributed to classes. {error}")
        note(notes[-1])
    shape, energy = network.layer(job.layer), codes.square().sum(0)
    record = store.DictionaryRecord(
        key=job.key,
        vectors=store.vectors_digest(filters),
        model=model,
        layer=LayerShape(shape.name, shape.channels, shape.height, shape.width),
        images=len(files),
        signed=bool(dictionary.centre.any()),
        explained=float(1 - torch.dist(centred, codes @ dictionary.atoms) ** 2 / centred.norm() ** 2),
        shares=(energy / energy.sum()).tolist(),
        biases=biases.tolist(),
        directions=directions.tolist(),
        attribution=attribution,
        notes=notes,
    )
    return record, filters
