"""Finds the weights in a checkpoint as training scripts save it, without running code from it."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.failures import explained
from conceptlens.models.loading import unpickling
from conceptlens.models.loading.unpickling import StandIn
from conceptlens.models.loading.weights import State, is_average
from conceptlens.progress import note

#: Where a checkpoint keeps the weights, in the order of preference.
_ENTRIES = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights", "module")
#: Entries that may hold tensors, but not the model's.
_TRAINING_STATE = re.compile("optim|schedul|scaler|callbacks|loops|rng|random_state|hyper_param|message_hub")
_DEEPEST_ENTRY = 5
_SAVE = "Save the weights with torch.save(model.state_dict(), FILE)"
#: Patterns for the start of files that are taken for checkpoints, and what to say of each.
_OTHER_FILES = (
    (rb"version https://git-lfs", "is only a Git LFS pointer. Fetch the file with git lfs pull"),
    (rb"(?i)\s*<(!doctype html|html)", "is a web page, as a failed download leaves it. Download it again"),
    (rb"\x89HDF", "is an HDF5 file, as Keras writes it. Give a PyTorch or safetensors checkpoint"),
    (
        rb"\x08.\x12",
        "is an ONNX model, which hides its layers. Give the checkpoint that it was exported from",
    ),
    (rb'\s*\{\s*"[\w.-]+"\s*:', "is a JSON file, not weights. For a transformers model, use hf:FOLDER"),
)


def read(path: Path) -> State:
    """The weights by name. `path` may end in `:ENTRY`, to choose among several sets of weights."""
    entry = ""
    if not path.exists() and ":" in path.name:
        name, _, entry = path.name.rpartition(":")
        path = path.with_name(name or path.name)
    content = _content(path)
    state = _entry(content, entry, path) if entry else _preferred(content, path)
    if not state:
        raise _without_weights(content, path)
    return state


def check_file(path: Path) -> None:
    """Refuses what is no checkpoint, and says what it is."""
    if path.is_dir():
        raise ConceptLensError(
            f"The checkpoint {path} is a folder. Name the file in it, or for transformers use hf:FOLDER."
        )
    if not path.is_file():
        raise ConceptLensError(f"The checkpoint {path} is not a file.")
    with explained(f"Cannot read the checkpoint {path}"):
        start = _start(path)
        for pattern, advice in _OTHER_FILES:
            if re.match(pattern, start, re.DOTALL) and not _is_safetensors(start):
                raise ConceptLensError(f"{path} {advice}.")
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = {name.partition("/")[2] for name in archive.namelist()}
            if "constants.pkl" in names:
                raise ConceptLensError(f"{path} is a TorchScript model, which holds code. {_SAVE}.")
            if "data.pkl" not in names:
                raise ConceptLensError(f"{path} is a zip file, but not one of torch.save. Unpack it first.")
        elif start.startswith(b"PK") or not start:
            raise ConceptLensError(f"The checkpoint {path} is cut short. Copy or download it again.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _is_safetensors(start: bytes) -> bool:
    """They start with the length of their header in eight bytes, and the header is JSON."""
    return start[4:9] == b"\0\0\0\0{"


def _content(path: Path) -> Any:
    check_file(path)
    with explained(
        f"Cannot read the checkpoint {path}", "Is it complete, and a PyTorch or safetensors file?"
    ):
        if _is_safetensors(_start(path)):
            return load_file(path)
        try:
            with warnings.catch_warnings(action="ignore"):  # of pickle protocols that it may not know
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # it holds more than tensors and plain values
            return unpickling.load(path)


def _items(content: Any) -> list[tuple[str, Any]]:
    """The entries of a dict, a tuple or a list, without the state of the training run."""
    if isinstance(content, Mapping) and "param_groups" not in content:
        items = [(key, value) for key, value in content.items() if isinstance(key, str)]
    else:
        items = [(str(i), value) for i, value in enumerate(content)] if type(content) in (tuple, list) else []
    return [
        (key, value) for key, value in items if isinstance(value, Tensor) or not _TRAINING_STATE.search(key)
    ]


def _leaves(content: Any, prefix: str = "", parents: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The tensors and other objects in nested entries, by their dotted path."""
    for key, value in _items(content):
        if isinstance(value, Tensor | StandIn):
            yield prefix + key, value
        if len(parents) < _DEEPEST_ENTRY and isinstance(value, Mapping) and id(value) not in parents:
            yield from _leaves(value, f"{prefix}{key}.", (*parents, id(content)))


def _tensors(content: Any) -> State:
    return {key: value for key, value in _leaves(content) if isinstance(value, Tensor)}


def _preferred(content: Any, path: Path, prefix: str = "") -> State:
    """Where several entries remain, their names become prefixes, and the model picks the one that fits."""
    entries = dict(_items(content))
    nested = [key for key, value in entries.items() if isinstance(value, Mapping) and _tensors(value)]
    chosen = next((key for key in _ENTRIES if key in nested), None)
    if chosen and prefix.count(".") < _DEEPEST_ENTRY:
        if averages := [key for key in nested if is_average(key)]:
            note(
                f"{path.name}: loading the weights under {prefix + chosen!r}. For the averaged ones, give "
                f"--weights {path.name}:{prefix}{averages[0]}"
            )
        return _preferred(entries[chosen], path, f"{prefix}{chosen}.")
    own = {key: value for key, value in entries.items() if isinstance(value, Tensor)}
    if any("." in key for key in own):
        return own
    found = _tensors(content)
    return found if any("." in key for key in found) or own.keys() == entries.keys() else {}


def _entry(content: Any, entry: str, path: Path) -> State:
    """The outermost entry of that name, also inside another, such as `teacher` in `state_dict`."""
    found = _tensors(content)
    places = {match.group() for key in found if (match := re.match(rf"(.*?\.)??{re.escape(entry)}\.", key))}
    if found and not places:
        raise unknown(f"entry of {path.name}:", entry, dict.fromkeys(key.partition(".")[0] for key in found))
    prefix = min(places, key=lambda place: (place.count("."), place), default="")
    return {key.removeprefix(prefix): value for key, value in found.items() if key.startswith(prefix)}


def _without_weights(content: Any, path: Path) -> ConceptLensError:
    objects = [value for _, value in [("", content), *_leaves(content)] if isinstance(value, StandIn)]
    models = [each for each in objects if isinstance(each.state, dict) and "_modules" in each.state]
    if any("yaml" in model.state or model.name.startswith("models.yolo.") for model in models):
        return ConceptLensError(
            f"{path} holds a whole YOLO model. Give it as the model, ultralytics:{path}, without --weights."
        )
    if models:
        return ConceptLensError(
            f"{path} holds a whole pickled model ({models[0].name}), and loading that could run code. "
            f"{_SAVE}, or load your own file in a file.py:factory."
        )
    holds = list(content)[:8] if isinstance(content, Mapping) else []
    kind = content.name if isinstance(content, StandIn) else type(content).__name__
    return ConceptLensError(
        f"Cannot tell where the weights are in {path}, which holds {holds or kind}. {_SAVE}."
    )
