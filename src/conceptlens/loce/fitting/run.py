"""Brings a study up to date with its labels: fits what it lacks, then makes the new index current."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from conceptlens.data.dataset import Dataset, Tally, Unusable
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.calibrate import Spill, calibrate
from conceptlens.loce.fitting.fitter import Fitter, combined_name
from conceptlens.loce.fitting.index_rows import write_jobs
from conceptlens.loce.fitting.plan import ImageJob, nothing_to_fit, plan
from conceptlens.loce.fitting.shard_buffer import shard_buffer
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.fitting.stream import stream
from conceptlens.loce.fitting.workers import RayCluster, Workers, connect
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network
from conceptlens.progress import bar, note
from conceptlens.store import writer
from conceptlens.store.index import read_index
from conceptlens.store.manifest import DataRecord, LayerShape, Manifest, ModelRecord, library_versions
from conceptlens.store.shards import DamagedFile

SHAPED_BY_LABELS = (
    "These LoCEs were drawn toward their concept's global vector. The labels have thus shaped them: "
    "precision, purity and separation look better than the model is, and wrong labels are harder to find."
)


@dataclass(frozen=True)
class FitRequest:
    network: Network
    name: str  # of the model, for people
    study: Path
    settings: FitSettings
    layers: Sequence[str] | None = None
    concepts: Sequence[str] | None = None
    global_vectors: Mapping[str, Tensor] | None = None
    cluster: RayCluster | None = None
    label_options: Mapping[str, Any] = field(default_factory=dict)  # as JSON


def fit_study(fit: FitRequest, dataset: Callable[[], Dataset]) -> None:
    """`dataset` is called once the study exists, and may write into it."""
    wanted = _manifest(fit)
    with writer.locked(fit.study):
        manifest = writer.start(fit.study, wanted, asdict(FitSettings()))
        opened, tally = dataset(), Tally()
        jobs = plan(opened, fit.settings, fit.concepts, tally)
        _refuse_other_data(fit.study, manifest, jobs)
        try:
            unreadable = _fit_missing(fit, own_layers(manifest), jobs, tally)
        except KeyboardInterrupt:
            note("Stopped. The finished fits are kept, and the same command resumes.")
            raise
        jobs = [job for job in jobs if job.image.path not in unreadable]
        if not any(job.samples for job in jobs):
            raise nothing_to_fit(tally)
        notes = tally.lines()
        if fit.settings.needs_global:
            notes.append(SHAPED_BY_LABELS)
        record = DataRecord(
            *write_jobs(fit.study, jobs, fit.concepts),
            format=opened.format,
            source=str(opened.source) if opened.source else None,
            categories=[list(pair) for pair in opened.categories.items()],
            supercategories=opened.supercategories,
            concepts=list(fit.concepts) if fit.concepts else None,
            notes=notes,
            skipped=tally.items,
            options=dict(fit.label_options),
        )
        writer.commit(fit.study, manifest, record)
    for line in notes:
        note(line)


def chosen_layers(network: Network, asked: Sequence[str] | None) -> list[str]:
    """In the order of the forward pass."""
    names = dict.fromkeys(asked or network.default_layers())
    return sorted(names, key=lambda name: network.catalogue.tap(name).output.depth)


def own_layers(manifest: Manifest) -> list[str]:
    """The study's layers without the combined one."""
    names = [layer.name for layer in manifest.layers]
    return names[:-1] if manifest.settings.get("combine") else names


def _manifest(fit: FitRequest) -> Manifest:
    network = fit.network
    names = chosen_layers(network, fit.layers)
    found = [network.layer(name) for name in names]
    shapes = [LayerShape(n, f.channels, f.height, f.width) for n, f in zip(names, found, strict=True)]
    if fit.settings.combine:
        if len(names) < 2:
            raise ConceptLensError("--combine needs at least two layers.")
        size = max(each.height for each in shapes), max(each.width for each in shapes)
        shapes.append(LayerShape(combined_name(names), sum(each.channels for each in shapes), *size))
    model = ModelRecord.of(fit.name, network)
    return Manifest(model, shapes, asdict(fit.settings), library_versions())


def _refuse_other_data(study: Path, manifest: Manifest, jobs: Sequence[ImageJob]) -> None:
    if manifest.data is None:
        return
    try:
        before = set(read_index(study, manifest.data.index, "samples")["digest"])
    except DamagedFile:
        return  # this fit writes it anew
    if before.isdisjoint(job.image.digest for job in jobs):
        raise ConceptLensError(
            f"{study} holds results on other images: it shares none with these labels. "
            "It is left as it was: choose another folder."
        )


def _fit_missing(fit: FitRequest, layers: list[str], jobs: Sequence[ImageJob], tally: Tally) -> set[Path]:
    """Returns the images that could not be decoded."""
    done = writer.fitted_keys(fit.study)
    jobs = [job.without(done) for job in jobs]
    total = sum(len(job.samples) for job in jobs)
    unreadable: dict[Path, tuple[str, Unusable]] = {}
    if done:
        note(f"{total} samples to fit; the others are already in the study.")
    if not total:
        return set()

    def skip(job: ImageJob, error: Unusable) -> None:
        unreadable[job.image.path] = job.image.name, error

    spill = Spill(fit.study)
    statistics: Statistics | None
    with connect(fit.cluster, fit.network) if fit.cluster else nullcontext() as workers:
        if done or (fit.study / writer.STATISTICS).exists():
            statistics = Statistics.read(fit.study)
        elif statistics := calibrate(fit.network, layers, fit.settings, jobs, skip, spill):
            statistics.tensors |= fit.global_vectors or {}
            statistics.write(fit.study)
        if statistics:
            _run(fit, Fitter(fit.network, layers, fit.settings, statistics), jobs, spill, workers, skip)
    for name, error in sorted(unreadable.values(), key=lambda pair: pair[0]):
        tally.add(f"skipped, {error.reason}", name)
    return set(unreadable)


def _run(
    fit: FitRequest,
    fitter: Fitter,
    jobs: Sequence[ImageJob],
    spill: Spill,
    workers: Workers | None,
    skip: Callable[[ImageJob, Unusable], None],
) -> None:
    spilled = {id(job) for batch in spill.batches for job in batch}
    rest = [job for job in jobs if job.samples and id(job) not in spilled]
    with bar("Fitting", len(spilled) + len(rest)) as advance, shard_buffer(fit.study) as buffer:

        def skip_and_advance(job: ImageJob, error: Unusable) -> None:
            skip(job, error)
            advance(1)

        for batch, pixels, grids in spill.drain(fit.network):
            buffer.add(fitter.fit(batch, pixels, grids))
            advance(len(batch))
        if workers:
            buffer.flush()
            workers.fit(fit.study, fitter, rest, skip, advance)
        else:
            for batch, pixels in stream(fit.network, rest, skip_and_advance):
                buffer.add(fitter.fit(batch, pixels))
                advance(len(batch))
