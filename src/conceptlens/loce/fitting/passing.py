"""One pass of a batch of images: the model runs once, for the fits and for every collector."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from conceptlens.loce.fitting.collectors import Collector, Seen
from conceptlens.loce.fitting.fitter import Fitter, Grids
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.fitting.shard_buffer import ShardBuffer, shard_buffer
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import Prediction

Outputs = tuple[Grids, Sequence[Prediction]]


def run_model(
    network: Network, layers: Sequence[str], pixels: Tensor, collectors: Sequence[Collector]
) -> Outputs:
    """Runs to the model's end only if one of the collectors needs the predictions."""
    if any(each.needs == "predictions" for each in collectors):
        return network.grids_and_predictions(pixels, layers)
    return network.grids(pixels, layers), []


def waiting_for(jobs: Sequence[ImageJob], collectors: Sequence[Collector]) -> list[Collector]:
    return [each for each in collectors if any(each.name in job.collectors for job in jobs)]


@dataclass(frozen=True)
class Pass:
    fitter: Fitter
    collectors: Sequence[Collector]
    buffer: ShardBuffer

    def __call__(self, jobs: list[ImageJob], pixels: Tensor, outputs: Outputs | None = None) -> None:
        """`outputs` are the model's for this batch, if it has run already."""
        fitter, collectors = self.fitter, waiting_for(jobs, self.collectors)
        to_fit = any(job.samples for job in jobs)
        if outputs is None and (to_fit or any(each.needs != "pixels" for each in collectors)):
            outputs = run_model(fitter.network, fitter.layers, pixels, collectors)
        grids, predictions = outputs or ({}, [])
        for collector in collectors:
            collector.add(Seen([job.file for job in jobs], pixels, grids, predictions, fitter.whitenings))
        if to_fit:
            self.buffer.add(fitter.fit(jobs, pixels, grids))


@contextmanager
def passing(study: Path, fitter: Fitter, collectors: Sequence[Collector]) -> Iterator[Pass]:
    """All that was finished is stored at the end, even after an error or Ctrl-C."""
    with ExitStack() as stack:
        for collector in collectors:
            stack.callback(collector.flush)
        yield Pass(fitter, collectors, stack.enter_context(shard_buffer(study)))
