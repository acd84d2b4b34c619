"""Brings a study up to date with its labels: fits what it lacks, then makes the new index current."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from conceptlens.data.dataset import Dataset, Tally, Unusable
from conceptlens.data.image_file import AS_STORED
from conceptlens.data.intensity import PixelFormat
from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.calibrate import Spill, calibrate
from conceptlens.loce.fitting.collectors import Collector, FeedingChoice, Occasion, Offer
from conceptlens.loce.fitting.fitter import Fitter, combined_name, finest
from conceptlens.loce.fitting.index_rows import write_jobs
from conceptlens.loce.fitting.passing import passing
from conceptlens.loce.fitting.pixel_format import pixel_format_for, read_as
from conceptlens.loce.fitting.plan import ImageJob, concepts_in, nothing_to_fit, plan
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.fitting.stream import Loader
from conceptlens.loce.fitting.workers import RayCluster, Workers, connect
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network
from conceptlens.options.declare import among
from conceptlens.progress import bar, note
from conceptlens.store import writer
from conceptlens.store.index import read_index
from conceptlens.store.manifest import FORMAT, DataRecord, LayerShape, Manifest, ModelRecord, library_versions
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
    pixel_format: PixelFormat = AS_STORED  # as far as the user chose it
    group_by: str | None = None
    offers: Sequence[Offer] = ()
    feeding: FeedingChoice | None = None


def fit_study(fit: FitRequest, dataset: Callable[[], Dataset]) -> None:
    """`dataset` is called once the study exists, and may write into it."""
    wanted = _manifest(fit)
    with writer.locked(fit.study), ExitStack() as stack:
        manifest = writer.start(fit.study, wanted, asdict(FitSettings()))
        opened, tally = dataset(), Tally()
        jobs = plan(opened, fit.settings, fit.concepts, tally)
        _refuse_other_data(fit.study, manifest, jobs)
        manifest, pixel_format = _with_pixel_format(fit, manifest, jobs)
        jobs = read_as(jobs, pixel_format)
        concepts = fit.concepts and among(fit.concepts, concepts_in([job.image for job in jobs]), "concept")
        fit = replace(fit, concepts=concepts)  # as the labels spell them
        occasion = _occasion(fit, manifest, opened, jobs, pixel_format)
        if occasion.new and fit.feeding and (changes := fit.feeding(occasion)):
            fit = replace(fit, network=stack.enter_context(fit.network.variant(**changes)))
            wanted = replace(_manifest(fit), pixel_format=manifest.pixel_format)
            manifest = writer.start(fit.study, wanted)
            occasion = _occasion(fit, manifest, opened, jobs, pixel_format)
        collectors = [collector for offer in fit.offers if (collector := offer(occasion))]
        try:
            unreadable = _fit_missing(fit, own_layers(manifest), jobs, collectors, tally)
        except KeyboardInterrupt:
            note("Stopped. The finished fits are kept, and the same command resumes.")
            raise
        jobs = [job for job in jobs if job.image.path not in unreadable]
        if not any(job.samples for job in jobs):
            raise nothing_to_fit(tally)
        notes = tally.lines()
        if pixel_format.note:
            notes.append(pixel_format.note)
        if fit.settings.needs_global:
            notes.append(SHAPED_BY_LABELS)
        record = DataRecord(
            *write_jobs(fit.study, jobs, concepts, Loader(fit.network, fit.settings.keep_shape).size_of),
            format=opened.format,
            source=str(opened.source) if opened.source else None,
            categories=[list(pair) for pair in opened.categories.items()],
            supercategories=opened.supercategories,
            concepts=list(concepts) if concepts else None,
            notes=notes,
            skipped=tally.items,
            options=dict(fit.label_options),
            kind=opened.kind,
            group_by=fit.group_by,
            index_format=FORMAT,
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
        size = finest([(each.height, each.width) for each in shapes])
        shapes.append(LayerShape(combined_name(names), sum(each.channels for each in shapes), *size))
    model = ModelRecord.of(fit.name, network)
    return Manifest(model, shapes, asdict(fit.settings), library_versions())


def _occasion(
    fit: FitRequest, manifest: Manifest, labels: Dataset, jobs: Sequence[ImageJob], pixel_format: PixelFormat
) -> Occasion:
    return Occasion(
        study=fit.study.absolute(),
        network=fit.network,
        layers=own_layers(manifest),
        settings=fit.settings,
        kind=labels.kind,
        images=[job.image for job in jobs],
        group_by=fit.group_by,
        categories=labels.categories,
        concepts=fit.concepts,
        pixel_format=pixel_format,
        new=not writer.has_fits(fit.study, manifest),
    )


def _with_pixel_format(
    fit: FitRequest, manifest: Manifest, jobs: Sequence[ImageJob]
) -> tuple[Manifest, PixelFormat]:
    """The format is stored before the first fit, so that a resumed run reads the images in the same way."""
    fitted = manifest if writer.has_fits(fit.study, manifest) else None
    chosen = pixel_format_for(jobs, fit.pixel_format, fit.network.channels, fit.settings.seed, fitted)
    if not fitted or chosen != PixelFormat.from_json(manifest.pixel_format):
        manifest = replace(manifest, pixel_format=chosen.to_json())
        manifest.write(fit.study)
    return manifest, chosen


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


def _fit_missing(
    fit: FitRequest,
    layers: list[str],
    jobs: Sequence[ImageJob],
    collectors: Sequence[Collector],
    tally: Tally,
) -> set[Path]:
    """Returns the images that could not be decoded."""
    done = writer.fitted_keys(fit.study)
    jobs = _with_collectors([job.without(done) for job in jobs], collectors)
    unreadable: dict[Path, tuple[str, Unusable]] = {}
    if done:
        note(f"{sum(len(job.samples) for job in jobs)} samples to fit; the others are already in the study.")
    if not any(job.samples or job.collectors for job in jobs):
        return set()

    def skip(job: ImageJob, error: Unusable) -> None:
        unreadable[job.image.path] = job.image.name, error

    spill = Spill(fit.study)
    statistics: Statistics | None
    with connect(fit.cluster, fit.network) if fit.cluster else nullcontext() as workers:
        if done or (fit.study / writer.STATISTICS).exists():
            statistics = Statistics.read(fit.study)
        elif statistics := calibrate(fit.network, layers, fit.settings, jobs, skip, spill, collectors):
            statistics.tensors |= fit.global_vectors or {}
            statistics.write(fit.study)
        if statistics:
            fitter = Fitter(fit.network, layers, fit.settings, statistics)
            _run(fit.study, fitter, jobs, collectors, spill, workers, skip)
    for name, error in sorted(unreadable.values(), key=lambda pair: pair[0]):
        tally.add(f"skipped, {error.reason}", name)
    return set(unreadable)


def _with_collectors(jobs: list[ImageJob], collectors: Sequence[Collector]) -> list[ImageJob]:
    files = [job.file for job in jobs]
    lacking = {each.name: each.lacks(files) for each in collectors}
    return [
        replace(job, collectors=tuple(name for name, lacks in lacking.items() if lacks[at]))
        for at, job in enumerate(jobs)
    ]


def _run(
    study: Path,
    fitter: Fitter,
    jobs: Sequence[ImageJob],
    collectors: Sequence[Collector],
    spill: Spill,
    workers: Workers | None,
    skip: Callable[[ImageJob, Unusable], None],
) -> None:
    spilled = {id(job) for batch, _ in spill.batches for job in batch}
    rest = fitter.loader.by_size(
        job for job in jobs if (job.samples or job.collectors) and id(job) not in spilled
    )
    with bar("Fitting", len(spilled) + len(rest)) as advance:

        def skip_and_advance(job: ImageJob, error: Unusable) -> None:
            skip(job, error)
            advance(1)

        with passing(study, fitter, collectors) as one_pass:
            for batch, pixels, outputs in spill.drain(fitter.network):
                one_pass(batch, pixels, outputs)
                advance(len(batch))
            for batch, pixels in fitter.loader.jobs([] if workers else rest, skip_and_advance):
                one_pass(batch, pixels)
                advance(len(batch))
        if workers:
            workers.fit(study, fitter, collectors, rest, skip, advance)
