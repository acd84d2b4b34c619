"""Gets a model's outputs into its study: from the fitting pass, and by a pass of their own for the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from conceptlens.data.class_lists import ClassList
from conceptlens.failures.own.feeding import choose_feeding, content_of, header_of, predict
from conceptlens.failures.truth import Truth
from conceptlens.models.network import Network
from conceptlens.progress import bar
from conceptlens.store import predictions as stored
from conceptlens.store.predictions import OutputHeader


def current_header(network: Network, earlier: OutputHeader | None) -> OutputHeader:
    """The classes as the model names them now, which changes no weight, and what was decided earlier."""
    now = header_of(network)
    return (
        replace(earlier, task=now.task, class_names=now.class_names, class_count=now.class_count)
        if earlier
        else now
    )


@contextmanager
def as_predictor(
    network: Network, header: OutputHeader, truth: Truth, classes: ClassList | None
) -> Iterator[tuple[Network, OutputHeader]]:
    """The model as it is fed for its predictions. That is decided once for a study."""
    if header.feeding is None:
        feeding = choose_feeding(network, truth, classes, header.size_given)
        header = replace(header, feeding=dict(feeding.changes), notes=list(feeding.notes))
    with network.variant(**header.feeding or {}) as predictor:
        yield predictor, replace(header, fingerprint=predictor.fingerprint)


def add_missing(study: Path, predictor: Network, truth: Truth, check: bool = False) -> None:
    """With `check`, an image that is gone or has changed is an error."""
    done = stored.read_outputs(study, predictor.fingerprint).keys()
    missing = list(
        {content_of(file): file for file in truth.images["file"] if content_of(file) not in done}.values()
    )
    for file in missing if check else []:
        file.check()
    if missing:
        with (
            stored.OutputWriter(study, predictor.fingerprint) as writer,
            bar("Predicting", len(missing)) as advance,
        ):
            for content, output in predict(predictor, missing):
                writer.add(content, output)
                advance(1)
