"""A study's own dictionary of concepts. It is learned on first use and kept in the study."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from conceptlens.concepts.attribution.basis import amount_maps
from conceptlens.concepts.attribution.choice import predicted_targets
from conceptlens.concepts.attribution.prediction import peak_box
from conceptlens.concepts.describe import named
from conceptlens.concepts.dictionary import DEFAULT_COUNT, CellSample, learn_dictionary
from conceptlens.concepts.probe_images import FEWEST_IMAGES
from conceptlens.concepts.study_model import StudyModel
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.run import own_layers
from conceptlens.naming.checkpoint import EncoderUnavailable
from conceptlens.naming.crops import LEGIBLE, Crop, span
from conceptlens.naming.description import Description, ProbeCrops
from conceptlens.naming.encoder import as_encoder
from conceptlens.naming.selection import Selection, pool_size, set_size
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.attribution import ConceptNameOptions
from conceptlens.progress import note, track
from conceptlens.stats.indexing import stratified
from conceptlens.store import explanations as store
from conceptlens.store.folder import Arrays, StudyFolder

#: The dictionary is learned from as many images as have this many pixels at the model's input, within limits.
PIXELS, FEWEST, MOST = 30e6, 80, 400
MEMORY = 2**30  # for their grids, which are kept to find the concepts' crops
MOST_CONCEPTS = 64
MOST_CROPS = 12
SMALLEST_CROP = 0.3  # of a side of the image


@dataclass(frozen=True, eq=False)
class StudyConcepts:
    vectors: ConceptVectors
    crops: ProbeCrops

    def described(self, wanted: Iterable[int], options: ConceptNameOptions) -> dict[int, Description]:
        """Only the `wanted` concepts' crops are encoded."""
        numbers = sorted(set(wanted))
        sets, silent = [self.crops.sets[k] for k in numbers], [self.crops.silent[k] for k in numbers]
        found = list(map(Description, sets))
        if numbers and options.get("names") is not False:
            try:
                encoder = as_encoder(options.get("encoder"), options.get("device"))
                words = encoder.words(load_words(options.get("vocabulary")))
                found = named(replace(self.crops, sets=sets, silent=silent), words, encoder)
            except EncoderUnavailable as error:
                note(f"The concepts have no names. {error}")
        return dict(zip(numbers, found, strict=True))


def study_files(folder: StudyFolder, count: int, seed: int) -> list[ImageFile]:
    """A seeded sample of the labelled images, in which rare concepts keep theirs."""
    samples = folder.samples
    rarest_first = np.argsort(
        samples.groupby("concept")["concept"].transform("size").to_numpy(), kind="stable"
    )
    images = samples.iloc[rarest_first].drop_duplicates("digest")
    chosen = images.iloc[stratified(pd.factorize(images["concept"])[0], count, seed)]
    files = sorted(map(folder.image_file, chosen.itertuples()), key=lambda file: file.digest)
    for file in files:
        file.check()
    return files


def image_budget(model: StudyModel) -> int:
    height, width = model.network.size
    return int(np.clip(PIXELS / (height * width), FEWEST, MOST))


def study_concepts(model: StudyModel, layer: str | None, ranked: list[str], seed: int) -> StudyConcepts:
    """Without a `layer`, it is the first of the `ranked` ones that the outputs depend on.

    For a classifier it is the deepest, where attribution is most exact and concepts are easiest to name.
    """
    folder, network = model.folder, model.network
    files = study_files(folder, image_budget(model), seed)
    if len(files) < FEWEST_IMAGES:
        raise ConceptLensError(
            f"Concepts are learned from at least {FEWEST_IMAGES} different images, and the study has "
            f"{len(files)}. Fit more."
        )
    if network.task == "classification":
        ranked = folder.layers[::-1]
    layer = layer or _first_with_gradient(model, ranked, files[0])
    shape = network.layer(layer)
    files = files[: max(FEWEST_IMAGES, MEMORY // (2 * shape.channels * shape.height * shape.width))]
    files.sort(key=model.loader.size_of)
    count = int(np.clip(2 * folder.samples["concept"].nunique(), DEFAULT_COUNT, MOST_CONCEPTS))
    key = [network.fingerprint, shape.name, str(count), str(seed), *(file.digest for file in files)]
    arrays = store.kept_dictionary(folder.path, key, lambda: _learn(model, shape.name, files, count, seed))
    names = [f"concept {number}" for number in range(len(arrays["filters"]))]
    vectors = ConceptVectors(
        layer, arrays["filters"], arrays["biases"], names, folder.manifest.model, directions=arrays["atoms"]
    )
    return StudyConcepts(vectors, _crops(files, arrays["peaks"], arrays["boxes"], seed))


def _first_with_gradient(model: StudyModel, ranked: list[str], file: ImageFile) -> str:
    *layers, last = (layer for layer in ranked if layer in own_layers(model.folder.manifest))
    pixels = model.loader.pixels(file)[None]
    for layer in layers:
        found = model.network.gradients(pixels, layer, lambda each: predicted_targets(each, {}, 0)[:1])
        if found.gradients.any() or not found.outputs.numel():
            return layer
    return last


def _learn(model: StudyModel, layer: str, files: list[ImageFile], count: int, seed: int) -> Arrays:
    """With each concept's `peaks` (images × K) and the `boxes` around them (images × K × 4)."""
    sample, grids = CellSample(len(files), seed), list[Tensor]()
    for _, pixels in model.loader.batches(
        track(files, "Learning concepts, once for this layer"), lambda f: f
    ):
        batch = model.network.grids(pixels, [layer])[layer]
        sample.add(batch)
        grids += batch.to("cpu", torch.bfloat16)
    dictionary = learn_dictionary(sample.cells, count, seed)
    vectors = ConceptVectors.of_dictionary(dictionary, layer, model.folder.manifest.model)
    peaks, boxes = [], []
    for grid in grids:
        maps = amount_maps(vectors, grid[None].float().nan_to_num(0, 0, 0))[0].numpy()
        peaks.append(maps.max((1, 2)))
        boxes.append(list(map(peak_box, maps)))
    arrays = {"filters": vectors.filters, "biases": vectors.biases, "atoms": vectors.directions}
    return {
        name: np.array(each, np.float32) for name, each in (arrays | {"peaks": peaks, "boxes": boxes}).items()
    }


def _crops(files: list[ImageFile], peaks: np.ndarray, boxes: np.ndarray, seed: int) -> ProbeCrops:
    selection = Selection("peak", min(max(set_size(len(files)), len(files) // 6), MOST_CROPS))
    selection.add(peaks, peaks, np.zeros(peaks.shape, int))
    sets = [
        [_crop(files[image], boxes[image, concept]) for image in entries["image"]]
        for concept, entries in enumerate(selection.result())
    ]

    def random_crops() -> Iterator[Crop]:
        rng = np.random.default_rng(seed)
        for image in np.resize(rng.permutation(len(files)), pool_size(selection.size)):
            yield _crop(files[image], boxes[rng.integers(len(files)), rng.integers(len(sets))])

    return ProbeCrops(sets, list(dict.fromkeys(random_crops())), selection.flat().tolist(), seed)


def _crop(file: ImageFile, box: np.ndarray) -> Crop:
    (height, width), (x0, y0, x1, y1) = file.size, box.tolist()
    left, right = span((x0 + x1) / 2 * width, max(max(x1 - x0, SMALLEST_CROP) * width, LEGIBLE), width)
    top, bottom = span((y0 + y1) / 2 * height, max(max(y1 - y0, SMALLEST_CROP) * height, LEGIBLE), height)
    return Crop(file, (left, top, right, bottom))
