"""Repeats on a library's model what fine-tuning changed, as far as the checkpoint's shapes tell it."""

import math
from collections.abc import Callable
from typing import Any

from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.loading.weights import DEPENDS_ON_SIZE, Differences, State, differences
from conceptlens.progress import note

Size = tuple[int, int]


def replace(model: nn.Module, name: str, module: nn.Module | None) -> None:
    parent, _, child = name.rpartition(".")
    setattr(model.get_submodule(parent), child, module)


def resize_layer(model: nn.Module, name: str, state: State) -> None:
    """Gives a linear or convolutional layer the checkpoint's numbers of inputs and outputs."""
    old, weight = model.get_submodule(name), state[f"{name}.weight"]
    bias = getattr(old, "bias", None) is not None or f"{name}.bias" in state
    if isinstance(old, nn.Linear) and weight.ndim == 2:
        replace(model, name, nn.Linear(weight.shape[1], len(weight), bias))
    elif isinstance(old, nn.Conv2d) and weight.ndim == 4 and old.groups == 1:
        settings: Any = (old.kernel_size, old.stride, old.padding, old.dilation)
        replace(model, name, nn.Conv2d(weight.shape[1], len(weight), *settings, bias=bias))  # type: ignore[misc]


def input_channels(state: State, model: nn.Module, first: str) -> int:
    """How many the checkpoint takes, given a model for three and the name of its first layer."""
    saved, own = state.get(f"{first}.weight"), model.state_dict().get(f"{first}.weight")
    if saved is None or own is None or saved.ndim < 2 or saved.shape[2:] != own.shape[2:]:
        return 3
    return max(1, 3 * saved.shape[1] // own.shape[1])  # a stem may stack neighbouring pixels first


def trained_size(
    found: Differences,
    compare_at: Callable[[Size], Differences],
    native: Size,
    patch: int,
    given: Size | None,
) -> Size | None:
    """The input size for which a transformer's position embeddings have the checkpoint's shapes.

    `found` compares the checkpoint with the model at its `native` size, and `compare_at` at another.
    The shapes tell only the number of patches. So the size is the `given` one if it has that many, and
    otherwise a square. None if the size is not what differs.
    """
    shapes = [shapes for key, shapes in found.reshaped.items() if DEPENDS_ON_SIZE.search(key)]
    has_another_width = any("norm" in key for key in found.reshaped)
    has_other_patches = any(
        "patch" in key and saved[2:] != own[2:] for key, (saved, own) in found.reshaped.items()
    )
    if not shapes or has_another_width or has_other_patches:
        return None
    saved, own = shapes[0]
    side = round(math.sqrt(math.prod(saved) / math.prod(own) * native[0] * native[1]) / patch)
    squares = [(patches * patch, patches * patch) for patches in (side, side - 1, side + 1) if patches > 0]
    for size in [given, *squares] if given and min(given) >= patch else squares:
        if not any(DEPENDS_ON_SIZE.search(key) for key in compare_at(size).reshaped):
            return size
    raise ConceptLensError(
        f"The checkpoint was not trained at {native[0]}x{native[1]}: its position embeddings have the shape "
        f"{saved}, not {own}. They fit {'neither --size nor a' if given else 'no'} square. Give the height "
        "and width that it was trained at with --size, or build the model in a file.py:factory."
    )


def fit_head(state: State, model: nn.Module, last: str) -> State:
    """Rebuilds a classifier's head, whose last layer is called `last`. Returns the weights to load.

    Modules without weights leave no trace in a checkpoint. Beside a single linear layer they are taken to be
    dropout, which does nothing outside of training. Between several layers they are unknown activations, so
    such a head is left out, and `model.missing_head` says why the model has no predictions.
    """
    head, found = last.partition(".")[0], differences(state, model)
    missing, surplus, reshaped = found.missing, found.surplus, list(found.reshaped)
    if not all(key.startswith(f"{head}.") for key in missing + surplus + reshaped):
        return state  # another architecture, which is an error
    if not surplus and not reshaped and not _is_absent(state, last):
        return state  # the head fits, or lacks a part, which is an error
    changed = {key.rpartition(".")[0] for key in surplus + reshaped}
    if len(changed) == 1 and _fit_single_layer(state, model, last, name := changed.pop(), missing):
        return move_layer(state, name, last)
    return _leave_head_out(state, model, head, has_layers=bool(surplus or reshaped))


def move_layer(state: State, name: str, last: str) -> State:
    """Renames the one layer of the checkpoint's head to the model's last layer."""
    if name != last:
        note(f"The checkpoint has a head of its own, {name}. It is loaded as one linear layer, {last}.")
    return {
        last + key.removeprefix(name) if key.rpartition(".")[0] == name else key: value
        for key, value in state.items()
    }


def _is_absent(state: State, layer: str) -> bool:
    return not any(key.rpartition(".")[0] == layer for key in state)


def _fit_single_layer(state: State, model: nn.Module, last: str, name: str, missing: list[str]) -> bool:
    """Whether the checkpoint's layer `name` can take the place of the last layer, or of all linear ones."""
    weight, old = state.get(f"{name}.weight"), model.get_submodule(last)
    if weight is None or (name != last and not _is_absent(state, last)):
        return False
    same_inputs = weight.shape[1:] == old.get_parameter("weight").shape[1:]
    if same_inputs and (name == last or isinstance(old, nn.Conv2d)):
        resize_layer(model, last, {f"{last}.weight": weight} | state)
        return True
    # The head's first layer that does not get its weights, and all that follows it.
    replaced = [last]
    head_name = last.partition(".")[0]
    if isinstance(head := model.get_submodule(head_name), nn.Sequential):
        children = [f"{head_name}.{key}" for key, _ in head.named_children()]
        unfit = [child for child in children if child == name or f"{child}.weight" in missing]
        replaced = children[children.index(unfit[0]) :] if unfit else replaced
    first = model.get_submodule(replaced[0])
    if not isinstance(first, nn.Linear) or weight.shape[1:] != (first.in_features,) or last not in replaced:
        return False
    if any(key.rpartition(".")[0] not in replaced for key in missing):
        return False
    if any(not _is_absent(state, each) for each in replaced if each != name):
        return False
    for each in replaced:
        replace(model, each, nn.Identity())
    replace(model, last, nn.Linear(first.in_features, len(weight), f"{name}.bias" in state))
    return True


def _leave_head_out(state: State, model: nn.Module, head: str, has_layers: bool) -> State:
    for name, module in list(model.get_submodule(head).named_modules(prefix=head)):
        if next(module.parameters(recurse=False), None) is not None:
            replace(model, name, nn.Identity())
    cause = "has a head of its own, whose activations it does not record" if has_layers else "has no head"
    reason = (
        f"The checkpoint {cause} ({head}). The layers before the head are loaded, and the model gives no "
        "predictions. For those, build the whole model in a file.py:factory."
    )
    vars(model)["missing_head"] = reason
    note(reason)
    return {key: value for key, value in state.items() if not key.startswith(f"{head}.")}
