"""Fits on Ray: each worker opens the model once, and writes shards into the study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from conceptlens.data.dataset import Unusable
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.collectors import Collector
from conceptlens.loce.fitting.fitter import Fitter
from conceptlens.loce.fitting.passing import passing
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.fitting.ray_session import ray_session
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network, open_network
from conceptlens.store.writer import STATISTICS

RETRIES = 3
MAX_TASK_IMAGES = 256


@dataclass(frozen=True)
class RayCluster:
    """Where to fit, and what `open_network` gets on each worker."""

    address: str
    workers: int | None
    model: Any
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if find_spec("ray") is None:
            raise ConceptLensError("--ray needs Ray. Install conceptlens with its `ray` extra.")
        if self.workers is not None and self.workers < 1:
            raise ConceptLensError(f"--workers must be 1 or more, not {self.workers}.")


class Worker:
    def __init__(self, model: Any, options: dict[str, Any], threads: int) -> None:
        torch.set_num_threads(threads)
        self.stack = ExitStack()
        self.network = self.stack.enter_context(open_network(model, **options))
        self.fitter: Fitter | None = None

    def fit(
        self,
        study: Path,
        fingerprint: str,
        layers: list[str],
        settings: FitSettings,
        collectors: Sequence[Collector],
        jobs: list[ImageJob],
    ) -> list[tuple[ImageJob, Unusable]]:
        """Returns the images that could not be decoded."""
        if self.network.fingerprint != fingerprint:
            raise ConceptLensError("A Ray worker loaded other weights. Give all nodes the same model files.")
        for path in (study / STATISTICS, *(job.image.path for job in jobs)):
            if not path.exists():
                raise ConceptLensError(
                    f"A Ray worker cannot see {path}. All nodes need the study and images at the same paths."
                )
        self.fitter = self.fitter or Fitter(self.network, layers, settings, Statistics.read(study))
        skipped = []
        with passing(study, self.fitter, collectors) as one_pass:
            for batch, pixels in self.fitter.loader.jobs(jobs, lambda *failure: skipped.append(failure)):
                one_pass(batch, pixels)
        return skipped


@dataclass(frozen=True)
class Workers:
    actors: list[Any]

    def fit(
        self,
        study: Path,
        fitter: Fitter,
        collectors: Sequence[Collector],
        jobs: Sequence[ImageJob],
        skip: Callable[[ImageJob, Unusable], None],
        advance: Callable[[int], None],
    ) -> None:
        """Tasks shrink toward the end, so that the workers finish together."""
        import ray

        shared = study.absolute(), fitter.network.fingerprint, fitter.layers, fitter.settings, collectors
        running: dict[Any, tuple[Any, int]] = {}
        idle, start = list(self.actors), 0
        while start < len(jobs) or running:
            while idle and start < len(jobs):
                size = min(max((len(jobs) - start) // (4 * len(self.actors)), 4), MAX_TASK_IMAGES)
                part = [
                    replace(job, image=replace(job.image, regions=())) for job in jobs[start : start + size]
                ]
                actor, start = idle.pop(), start + size
                running[actor.fit.remote(*shared, part)] = actor, len(part)
            (finished,), _ = ray.wait(list(running))
            try:
                for failure in ray.get(finished):
                    skip(*failure)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None)
                if isinstance(cause, ConceptLensError | OSError):
                    raise cause from None
                raise ConceptLensError(
                    f"A Ray worker failed. The finished fits are kept, and the same command resumes.\n{error}"
                ) from error
            actor, count = running.pop(finished)
            idle.append(actor)
            advance(count)


@contextmanager
def connect(cluster: RayCluster, network: Network) -> Iterator[Workers]:
    """Starts the workers: one per GPU if the cluster has any, and otherwise one per core or two."""
    import ray

    with ExitStack() as stack:
        stack.enter_context(ray_session(cluster.address))
        resources = ray.cluster_resources()
        cores = int(resources.get("CPU", 0))
        gpus = 0 if cluster.options.get("device") == "cpu" else int(resources.get("GPU", 0))
        if not cores:
            raise ConceptLensError(f"The Ray cluster at {cluster.address} has no CPU to run a worker on.")
        count = min(cluster.workers or gpus or (cores if cores < 8 else cores // 2), gpus or cores, cores)
        largest = min(int(node["Resources"]["CPU"]) for node in ray.nodes() if node["Resources"].get("CPU"))
        threads = 1 if gpus else min(cores // count, largest)
        options = cluster.options | network.options | {"device": "cuda" if gpus else "cpu"}
        remote = ray.remote(
            num_cpus=threads, num_gpus=int(gpus > 0), max_restarts=RETRIES, max_task_retries=RETRIES
        )(Worker)
        model = ray.put(network.source or cluster.model)
        stack.callback(lambda held: None, model)  # a restarted worker needs the model again
        actors = [remote.remote(model, options, threads) for _ in range(count)]
        for actor in actors:
            stack.callback(ray.kill, actor)
        yield Workers(actors)
