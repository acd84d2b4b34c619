"""`path/to/file.py:factory`: a function or class of the user's that takes no arguments."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.files import digest
from conceptlens.models.failures import explained
from conceptlens.models.loading import ultralytics, weights
from conceptlens.progress import note


def absolute(source: str) -> str:
    file, colon, name = source.rpartition(":")
    return f"{Path(file).expanduser().absolute()}:{name}" if colon and file.endswith(".py") else source


def imported(source: str) -> Any:
    """Runs the file, which may import its neighbours, and returns the named object."""
    file, _, name = source.rpartition(":")
    path = Path(file)
    spec = importlib.util.spec_from_file_location(f"conceptlens_user_{digest(file)}", path)
    if spec is None or not path.is_file():
        raise ConceptLensError(
            f"{source!r} does not name a Python file and an object in it, as in file.py:name."
        )
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with explained(f"Cannot run {path}"):
        # Not through the loader, whose bytecode cache misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if not callable(getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"function in {path.name}:", name, known)
    return getattr(module, name)


def _build(source: str, seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        factory = imported(source)
        with explained(f"{source} failed", "It is called without arguments."):
            model = factory if isinstance(factory, nn.Module) else factory()
    if not isinstance(model, nn.Module):
        raise ConceptLensError(f"{source} returned {type(model).__name__}, not a torch.nn.Module.")
    return model


def load(source: str, state: weights.State | None, untrained: bool) -> nn.Module:
    model = _build(source, seed=0)
    if state is not None:
        weights.load(state, ultralytics.inner(model) or model)
    elif not untrained:
        pairs = zip(model.named_parameters(), _build(source, seed=1).parameters(), strict=False)
        if random := [
            name for (name, one), other in pairs if nn.parameter.is_lazy(one) or not one.equal(other)
        ]:
            note(
                f"Warning: {len(random)} of the model's weight tensors are random, not trained "
                f"({', '.join(random[:3])}). Give a checkpoint with --weights, or load one in the factory."
            )
    return model
