"""Reading a checkpoint as training scripts save it, without running code from it."""

import argparse
import pickle
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PosixPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.failures import explained
from conceptlens.progress import note

State = dict[str, Tensor]

#: Where a checkpoint keeps the weights, in the order of preference.
_ENTRIES = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights", "module")
_SAVE = "Save the weights with torch.save(model.state_dict(), FILE)"
#: Plain data that scripts save beside the weights.
HARMLESS: list[Any] = [
    argparse.Namespace,
    PosixPath,
    np.dtype,
    np.ndarray,
    np.float64(0).__reduce__()[0],
    np.zeros(0).__reduce__()[0],
    (np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar"),  # as NumPy 1 named them
    (np.zeros(0).__reduce__()[0], "numpy.core.multiarray._reconstruct"),
    *(type(np.dtype(kind)) for kind in "?bBiIlLefd"),
]


def _is_state(value: Any) -> bool:
    return isinstance(value, Mapping) and any(isinstance(each, Tensor) for each in value.values())


def _find_state(content: Any, path: Path) -> State:
    entries = content if isinstance(content, Mapping) else {}
    nested = [key for key, value in entries.items() if _is_state(value)]
    chosen = next((key for key in _ENTRIES if key in nested), nested[0] if len(nested) == 1 else None)
    if chosen is not None:
        if others := [str(key) for key in nested if key != chosen and "ema" in str(key)]:
            note(f"{path.name}: loading the weights under {chosen!r}, not those under {others[0]!r}.")
        entries = entries[chosen]
    elif nested or not _is_state(entries):
        holds = list(entries)[:8] or type(content).__name__
        raise ConceptLensError(f"Cannot tell where the weights are in {path}, which holds {holds}. {_SAVE}.")
    return {key: value for key, value in entries.items() if isinstance(value, Tensor)}


def read(path: Path) -> State:
    if not path.is_file():
        raise ConceptLensError(f"The checkpoint {path} is not a file.")
    with explained(
        f"Cannot read the checkpoint {path}", "Is it complete, and a PyTorch or safetensors file?"
    ):
        with path.open("rb") as file:
            if file.read(9)[8:] == b"{":
                return load_file(path)
        try:
            with torch.serialization.safe_globals(HARMLESS):
                return _find_state(torch.load(path, map_location="cpu", weights_only=True), path)
        except pickle.UnpicklingError:
            raise ConceptLensError(
                f"{path} is not a checkpoint of weights alone, and loading other objects could run code. "
                f"{_SAVE}, or load your own file in a file.py:factory."
            ) from None


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in ("module", "_orig_mod"))


def renamed(state: State, model: nn.Module) -> State:
    """Takes off what wrappers put before the model's own names, such as `module.` or `model.`."""
    own = {_unwrapped(key): key for key in model.state_dict()}
    state = {_unwrapped(key): value for key, value in state.items()}
    starts = [(key, i) for key in state for i in range(len(key)) if i == 0 or key[i - 1] == "."]
    ranked = Counter(key[:i] for key, i in starts if key[i:] in own).most_common()
    best = [prefix for prefix, count in ranked if count == ranked[0][1]] or [""]
    if len(best) > 1 and "" not in best and "model." not in best:
        raise ConceptLensError(
            f"The checkpoint holds several models, under {' and '.join(best)} Save the one you want."
        )
    prefix = min(best, key=lambda each: (each != "", each != "model."))
    inside = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    return {own.get(key, key): value for key, value in inside.items()}


def class_count(state: State, model: nn.Module, classes: int) -> int:
    """How many classes a checkpoint was fine-tuned to, given a model with `classes` of them."""
    own = model.state_dict()
    for key, value in reversed(renamed(state, model).items()):
        if (
            key in own
            and value.ndim
            and value.shape[1:] == own[key].shape[1:]
            and len(value) != len(own[key])
        ):
            return max(1, classes * len(value) // len(own[key]))
    return classes


def load(state: State, model: nn.Module) -> None:
    """Every weight of the model must be in the checkpoint, and the other way round."""
    state = renamed(state, model)
    own = {key: each for key, each in model.state_dict(keep_vars=True).items() if isinstance(each, Tensor)}
    # By tensor, because safetensors keeps only one name of tied weights.
    given = {id(own[key]): value for key, value in state.items() if key in own}
    buffers = dict(model.named_buffers())
    faults = {
        "missing": [key for key, each in own.items() if id(each) not in given],
        "not in the model": [key for key in state if key not in own and key not in buffers],
        "of another shape": [
            f"{key} {tuple(state[key].shape)} for {tuple(each.shape)}"
            for key, each in own.items()
            if key in state and not nn.parameter.is_lazy(each) and state[key].shape != each.shape
        ],
    }
    faults = {kind: [key for key in keys if "num_batches_" not in key] for kind, keys in faults.items()}
    if told := [f"{len(keys)} {kind} ({', '.join(keys[:3])})" for kind, keys in faults.items() if keys]:
        raise ConceptLensError(
            f"The checkpoint does not fit the model. Weights: {'; '.join(told)}. Name the architecture that "
            "it was trained with, or build it in a file.py:factory."
        )
    # Assigned, so that a borrowed model's tensors stay as they are; copied, so that the file may change.
    values = {key: state.get(key, given[id(each)]).clone() for key, each in own.items() if id(each) in given}
    model.load_state_dict(values, strict=False, assign=True)
