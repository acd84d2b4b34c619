"""The one type for concept vectors, whatever made them. Importing this needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.store.manifest import ModelRecord

if TYPE_CHECKING:
    from conceptlens.concepts.dictionary import Dictionary
    from conceptlens.models.network import Network


@dataclass(frozen=True, eq=False)
class ConceptVectors:
    """Directions in one layer of one model. A concept is present where `filter · activation + bias > 0`."""

    layer: str
    filters: np.ndarray = field(repr=False)  # concepts × channels, on the layer's raw activations
    biases: np.ndarray = field(repr=False)
    names: Sequence[str]
    model: ModelRecord = field(repr=False)  # with the hash of its weights and preprocessing
    #: concepts × channels: what one unit of each concept adds to the activations, where the method says.
    directions: np.ndarray | None = field(default=None, repr=False, kw_only=True)

    @staticmethod
    def of_dictionary(
        dictionary: Dictionary, layer: str, model: ModelRecord, names: Sequence[str] | None = None
    ) -> ConceptVectors:
        filters, biases, atoms = (
            each.numpy(force=True) for each in (dictionary.filters, dictionary.biases, dictionary.atoms)
        )
        names = names or [f"concept {number}" for number in range(len(atoms))]
        return ConceptVectors(layer, filters, biases, names, model, directions=atoms)

    def __len__(self) -> int:
        return len(self.names)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.filters, dtype)

    def check(self, network: Network, layer: str | None = None) -> None:
        """Refuses another model or layer, in which the same numbers would mean something else."""
        if network.fingerprint != self.model.fingerprint:
            raise ConceptLensError(
                f"The vectors belong to {self.model.name} with other weights, input size or preprocessing. "
                "Give that model. To use the bare numbers all the same, pass their `filters`."
            )
        if layer is not None and network.layer(layer).name != network.layer(self.layer).name:
            raise ConceptLensError(f"The vectors belong to the layer {self.layer}, not to {layer}.")
