"""A classifier's last linear layer: its inputs, a new fit of it, and the model's weights with that fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import ClassPrediction

CONSISTENCY = 0.5  # the penalty on logits that differ between an image and its edited twin
STEPS = 60
INSTEAD = "Give --out a folder instead: it gets edited images to train on."


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Tensor  # outputs × features
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        """A single output is the log-odds of the second of two classes."""
        outputs = features @ self.weight.T + self.bias
        return pad(outputs, (1, 0)) if len(self.weight) == 1 else outputs


@dataclass(frozen=True, eq=False)
class LastLayer:
    network: Network
    module: nn.Linear | nn.Conv2d

    @classmethod
    def of(cls, network: Network) -> "LastLayer":
        """The layer whose outputs, through a softmax, are the model's probabilities."""
        if network.task != "classification":
            raise ConceptLensError(f"Only a classifier's last layer can be refitted. {INSTEAD}")
        images = network.feed.patterns(1)
        for module in reversed(list(network.module.modules())):
            if (
                isinstance(module, nn.Linear | nn.Conv2d)
                and max(len(module.weight), 2) == network.class_count
            ):
                layer = cls(network, module)
                with layer._inputs() as seen:
                    (prediction,) = network.predict(images)
                assert isinstance(prediction, ClassPrediction)
                if seen and seen[-1].numel() == module.weight[0].numel():
                    own = layer.current.logits(seen[-1].reshape(1, -1)).softmax(1)[0]
                    if np.allclose(own.numpy(), prediction.probabilities, atol=0.01):
                        return layer
        raise ConceptLensError(f"The model does not end in one linear layer and a softmax. {INSTEAD}")

    @property
    def current(self) -> Linear:
        weight, bias = self.module.weight.detach().flatten(1).cpu(), self.module.bias
        return Linear(weight, torch.zeros(len(weight)) if bias is None else bias.detach().cpu())

    def features(self, batch: Tensor) -> Tensor:
        """B × features."""
        with self._inputs() as seen:
            self.network.predict(batch)
        return torch.cat([each.reshape(-1, self.module.weight[0].numel()) for each in seen])[-len(batch) :]

    @contextmanager
    def _inputs(self) -> Iterator[list[Tensor]]:
        seen: list[Tensor] = []
        with self.module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float().cpu())):
            yield seen

    def state_with(self, fitted: Linear) -> dict[str, Tensor]:
        """All of the model's weights."""
        new = {
            id(self.module.weight): fitted.weight.view_as(self.module.weight),
            id(self.module.bias): fitted.bias,
        }
        return {
            key: new.get(id(value), value).detach().cpu().clone(memory_format=torch.contiguous_format)
            for key, value in self.network.module.state_dict(keep_vars=True).items()
            if isinstance(value, Tensor)
        }


def refit(
    start: Linear,
    features: Tensor,
    labels: Tensor,
    weights: Tensor,
    twins: Tensor,
    has_bias: bool,
    stay: float,
) -> Linear:
    """Weighted logistic regression that stays near `start`. Only the rows of classes among the labels move.

    Args:
        twins: For each line of `features`, the line of the image that it was edited from, or its own.
        stay: The penalty on moving the weights, where the features have a mean variance of 1.
    """
    mean = features.mean(0) if has_bias else torch.zeros(features.shape[1])
    scale = float((features - mean).square().mean().sqrt()) or 1.0
    inputs = pad((features - mean) / scale, (0, 1), value=float(has_bias))
    rows = torch.zeros(1, dtype=torch.long) if len(start.weight) == 1 else labels.unique()
    columns = rows + (len(start.weight) == 1)
    before, weights = start.logits(features), weights / weights.sum()
    change = torch.zeros(len(rows), inputs.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=STEPS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = before.index_add(1, columns, inputs @ change.T)
        moved = logits - logits[twins]
        inconsistency = (moved - moved.mean(1, keepdim=True))[:, columns].square().mean(1)
        value = weights @ (cross_entropy(logits, labels, reduction="none") + CONSISTENCY * inconsistency)
        value = value + stay * change[:, :-1].square().sum()
        value.backward()
        return value

    with torch.enable_grad():
        optimiser.step(loss)
    step = change.detach()[:, :-1] / scale
    return Linear(
        start.weight.index_add(0, rows, step),
        start.bias.index_add(0, rows, change.detach()[:, -1] - step @ mean),
    )
