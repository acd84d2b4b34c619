"""A study's model, fed as it is for its score, with the concept that each of its outputs stands for."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.errors import ConceptLensError
from conceptlens.failures import choice as choices
from conceptlens.failures import truth as truths
from conceptlens.failures.own import outputs
from conceptlens.failures.own.feeding import header_of
from conceptlens.failures.own.suitability import named_classes
from conceptlens.failures.pairing import Pairing
from conceptlens.loce.fitting.reopen import reopen
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network
from conceptlens.options.model import ReopenOptions
from conceptlens.store.folder import StudyFolder
from conceptlens.store.image_arrays import ImageArrays
from conceptlens.store.predictions import MODEL, OutputHeader, read_header


@dataclass(frozen=True)
class StudyModel:
    folder: StudyFolder
    loader: Loader
    #: Of the model's outputs. Those that stand for one of the study's concepts have that concept's name.
    class_names: dict[int, str]

    @property
    def network(self) -> Network:
        return self.loader.network


@contextmanager
def open_study_model(
    folder: StudyFolder, options: ReopenOptions, vectors: ConceptVectors | None = None
) -> Iterator[StudyModel]:
    """`vectors` are refused unless they belong to the study's model."""
    with reopen(folder, options) as network:
        check_has_outputs(network)
        if vectors is not None:
            vectors.check(network)
        truth = truths.of_study(folder, None)
        header = header_of(network, truth.concepts, read_header(folder.path))
        names = _pairing(folder, truth, header).names
        with as_judged(network, header) as fed:
            numbered = {label: name for label, name in names.items() if isinstance(label, int)}
            yield StudyModel(folder, Loader(fed, header.keep_shape), numbered)


def as_judged(network: Network, header: OutputHeader) -> AbstractContextManager[Network]:
    """The network with the size and normalisation that its score is measured with."""
    changes = header.size_changes if header.changes is None else header.changes
    return network.variant(**changes) if changes else nullcontext(network)


def check_has_outputs(network: Network) -> None:
    if network.task is None:
        raise ConceptLensError(
            "The model returns neither classes, masks nor detections, so there is nothing to attribute. "
            "Give the model with its head."
        )


def _pairing(folder: StudyFolder, truth: truths.Truth, header: OutputHeader) -> Pairing:
    """By names, or else by the predictions that the study keeps. Otherwise classes keep their numbers."""
    classes = choices.class_list(choices.choose(folder.path, {"predictions": MODEL}))
    kept = ImageArrays(folder.path, outputs.NAME)
    if all(file in kept for file in truth.images["file"]):
        found = outputs.Outputs(truth, header, kept.get).pairing(classes, asked=False)
    else:
        found = named_classes(truth, header, classes)
    return found or Pairing({}, frozenset())
