"""Measures a new study's statistics on its first images, and fits those from the same grids."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from conceptlens.data.dataset import Unusable
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.collectors import Collector
from conceptlens.loce.fitting.passing import Outputs, run_model, waiting_for
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.fitting.stream import Batch, Loader
from conceptlens.loce.settings import FitSettings
from conceptlens.loce.whitening import Moments
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import Prediction
from conceptlens.progress import bar
from conceptlens.store.writer import SCRATCH

IMAGES = 128
Skip = Callable[[ImageJob, Unusable], None]


class Spill:
    """Keeps grids on disk until the statistics are known, so that memory does not grow with them."""

    def __init__(self, study: Path) -> None:
        self.folder = study / SCRATCH
        self.batches: list[tuple[list[ImageJob], Sequence[Prediction]]] = []

    def add(self, jobs: list[ImageJob], pixels: Tensor, outputs: Outputs) -> None:
        grids, predictions = outputs
        tensors = {f"grid/{name}": grid.permute(0, 2, 3, 1) for name, grid in grids.items()}
        tensors["pixels"] = pixels
        self.folder.mkdir(exist_ok=True)
        content = save({name: tensor.contiguous().clone() for name, tensor in tensors.items()})
        (self.folder / str(len(self.batches))).write_bytes(content)
        self.batches.append((jobs, predictions))

    def drain(self, network: Network) -> Iterator[tuple[list[ImageJob], Tensor, Outputs]]:
        for number, (jobs, predictions) in enumerate(self.batches):
            path = self.folder / str(number)
            tensors = load(path.read_bytes())
            path.unlink()
            pixels = tensors.pop("pixels")
            grids = {
                name.removeprefix("grid/"): grid.to(network.device).permute(0, 3, 1, 2)
                for name, grid in tensors.items()
            }
            yield jobs, pixels, (grids, predictions)


def calibrate(
    network: Network,
    layers: Sequence[str],
    settings: FitSettings,
    jobs: Sequence[ImageJob],
    skip: Skip,
    spill: Spill,
    collectors: Sequence[Collector] = (),
) -> Statistics | None:
    """`jobs` are all images in their seeded order, whatever the concepts. None if none can be decoded."""
    statistics, loader = Statistics(), Loader(network, settings.keep_shape)
    if settings.backgrounds:
        distinct = list({job.image.digest: job for job in jobs}.values())
        for batch, pixels in _first(settings.backgrounds + 1, loader, distinct, skip):
            for job, image in zip(batch, pixels, strict=True):
                statistics.tensors[f"background/{job.image.digest}"] = image.clone()
        if len(statistics.tensors) < 2:
            raise ConceptLensError("Context-free LoCEs need at least two different, readable images.")
    if settings.method.whitened:
        moments, seen = {layer: Moments() for layer in layers}, 0
        with bar("Measuring layers", min(IMAGES, len(jobs))) as advance:
            for batch, pixels in _first(IMAGES, loader, jobs, skip):
                grids, predictions = run_model(network, layers, pixels, waiting_for(batch, collectors))
                for layer, gathered in moments.items():
                    gathered.add(grids[layer])
                spill.add(batch, pixels, (grids, predictions))
                advance(len(batch))
                seen += len(batch)
        if not seen:
            return None
        for layer, gathered in moments.items():
            if not gathered.means:
                raise ConceptLensError(
                    f"Layer {layer} gives NaN or infinity on every image. Check the weights."
                )
            statistics.add_whitening(layer, gathered.whitening())
    return statistics


def _first(count: int, loader: Loader, jobs: Sequence[ImageJob], skip: Skip) -> Iterator[Batch]:
    """The first `count` images that can be decoded."""
    start = 0
    while count and start < len(jobs):
        part, start = jobs[start : start + count], start + count
        for batch in loader.jobs(loader.by_size(part), skip):
            count -= len(batch[0])
            yield batch
