"""Opens a study's model again, and checks that it is still the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.fitter import Fitter
from conceptlens.loce.fitting.run import own_layers
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.settings import FitSettings
from conceptlens.models.network import Network, open_network
from conceptlens.options.declare import pick
from conceptlens.options.model import ReopenOptions
from conceptlens.store.folder import StudyFolder


@contextmanager
def reopen(folder: StudyFolder, options: ReopenOptions | None = None) -> Iterator[Network]:
    """`options` stand in for what the manifest cannot hold, or what has moved."""
    record = folder.manifest.model
    given: dict[str, Any] = dict(pick(options or {}, ReopenOptions))
    model: Any = given.pop("model", record.source)
    if model is None:
        raise ConceptLensError(
            f"{folder.path} was fitted with a module from Python, which it cannot load. "
            "Pass it again as model=, or on the command line as file.py:factory to --model."
        )
    with open_network(model, **record.options_for(model) | given) as network:
        if network.fingerprint != record.fingerprint:
            raise ConceptLensError(
                f"The model's weights or preprocessing are not those that {folder.path} was fitted with. "
                f"Pass the original model, or fit a new study.{folder.manifest.upgrades()}"
            )
        yield network


def fitter_of(folder: StudyFolder, network: Network, layer: str | None = None) -> Fitter:
    """Fits as the study did: all of its layers, or only what `layer` needs."""
    layers, settings = own_layers(folder.manifest), folder.manifest.settings
    if layer is not None and folder.shape(layer).name in layers:
        layers, settings = [layer], settings | {"combine": None}
    return Fitter(network, layers, FitSettings.stored(settings), Statistics.read(folder.path))
