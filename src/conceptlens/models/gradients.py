"""The gradient of a model's outputs with respect to a layer's grid.

Zeros are added to the layer's output during an ordinary pass, and the outputs are differentiated with respect
to them. So it does not matter what else reaches the outputs, as in skip connections and feature pyramids.
The weights are frozen, so nothing before the layer is kept for the backward pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from conceptlens.errors import ConceptLensError
from conceptlens.models.failures import explained
from conceptlens.models.predictions.reader import Scores
from conceptlens.models.predictions.values import Prediction
from conceptlens.models.target_values import value_of
from conceptlens.models.targets import Target
from conceptlens.models.tracing.layouts import Layout

#: For each image of a batch.
Targets = Sequence[Sequence[Target]]
#: Chooses an image's targets from what the model predicts for it.
Choice = Callable[[Prediction], Sequence[Target]]


@dataclass(frozen=True, eq=False)
class Gradients:
    """For B images with up to T targets each."""

    #: B × C × h × w.
    grids: Tensor
    #: B × T. NaN where an image has no such target, detection or pixels; the gradient is then zero.
    outputs: Tensor
    #: B × T × C × h × w.
    gradients: Tensor
    predictions: list[Prediction]


class ThroughDetach(TorchFunctionMode):
    """Lets gradients pass `detach`, which YOLOv10 and RT-DETR use to steer their training.

    The values pass it, so they belong to the explanation.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.detach, torch.detach) and args[0].requires_grad:
            return args[0].clone()
        if func is Tensor.numpy:
            return args[0].numpy(force=True)
        return func(*args, **(kwargs or {}))


def add_to_output(output: Tensor, change: Tensor, layout: Layout) -> None:
    """Adds grids to a layer's output in place, so that every later reader of it sees them."""
    outside = change.new_zeros(1, *layout.tokens(output).shape[1:])
    output.add_(layout.output(layout.scattered(change, outside)).to(output.dtype))


def target_values(targets: Targets, scores: Sequence[Scores]) -> Tensor:
    """B × T."""
    rows = [
        [value_of(target, each).cpu() for target in own] for own, each in zip(targets, scores, strict=True)
    ]
    return filled_up([torch.stack(row)[None] if row else torch.empty(1, 0) for row in rows], torch.nan)


def filled_up(parts: Sequence[Tensor], filler: float) -> Tensor:
    """Joins B × T × … tensors. Those with fewer targets than the others are filled up."""
    most = max(part.shape[1] for part in parts)
    fillers = [part.new_full((len(part), most - part.shape[1], *part.shape[2:]), filler) for part in parts]
    return torch.cat([torch.cat(pair, 1) for pair in zip(parts, fillers, strict=True)])


def differentiate(values: Tensor, zeros: Tensor, layer: str) -> Tensor:
    """B × T × C × h × w. Images do not affect each other, so one backward pass serves a whole column."""
    gradients = zeros.new_zeros(*values.shape, *zeros.shape[1:])
    for column, each in enumerate(values.unbind(1)):
        if each.isnan().all():
            continue
        gradient = None
        if each.requires_grad:
            with explained(f"The model cannot be differentiated from {layer!r} on", "Choose a later layer."):
                (gradient,) = torch.autograd.grad(each.nansum(), zeros, retain_graph=True, allow_unused=True)
        if gradient is None:
            raise ConceptLensError(
                f"No gradient leads from the model's outputs to {layer!r}. Either they do not depend on that "
                "layer, or the model runs it under torch.no_grad(). Choose another layer."
            )
        gradients[:, column] = gradient
    return gradients
