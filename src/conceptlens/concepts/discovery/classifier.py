"""A classifier cut in two at one layer."""

from pathlib import Path

import torch
from torch import Tensor

from conceptlens.concepts.discovery.effort import Effort
from conceptlens.concepts.discovery.task import to_logits
from conceptlens.concepts.probe_set import ProbeSet
from conceptlens.errors import ConceptLensError
from conceptlens.models.head import head
from conceptlens.models.network import Network

Files = list[tuple[str, Path]]  # digest and path


class Classifier:
    @torch.no_grad()
    def __init__(self, network: Network, layer: str) -> None:
        self.network, self.layer = network, network.layer(layer)
        pixels = network.feed.patterns(2)
        self._rest = head(network, self.layer.name)
        grids, output = self._grids(pixels), network.logits(pixels)
        self._to_logits = to_logits(output)
        self.classes = self._to_logits(output).shape[1]
        self.effort = Effort.of(self.head, grids)
        #: False where a class token carries part of the image past the grid.
        self.whole = bool((self._rest(grids) - output).abs().max() <= 1e-3 * output.abs().max())

    def head(self, grids: Tensor) -> Tensor:
        return self._to_logits(self._rest(grids))

    @torch.no_grad()
    def read(self, images: ProbeSet) -> tuple[list[Path], Tensor, Tensor]:
        """The images that can be read, their grids at two bytes a value, and the model's own logits."""
        shape = self.layer.height, self.layer.width, self.layer.channels
        kept, logits = (
            torch.empty(len(images.files), *shape, dtype=torch.bfloat16),
            torch.empty(len(images.files), self.classes),
        )
        paths: list[Path] = []
        for files, pixels in images.batches("Reading images", grouped=True):
            grids = self._grids(pixels)
            output = self._rest(grids) if self.whole else self.network.logits(pixels)
            if not (grids.isfinite().all() and output.isfinite().all()):
                raise ConceptLensError(
                    f"The model gives values that are not finite, at or near {files[0].path.name}. "
                    "Check its weights, and use --precision fp32."
                )
            rows = slice(len(paths), len(paths) + len(files))
            kept[rows], logits[rows] = grids.permute(0, 2, 3, 1), self._to_logits(output)
            paths += [file.path for file in files]
        return paths, kept[: len(paths)].permute(0, 3, 1, 2), logits[: len(paths)]

    def _grids(self, pixels: Tensor) -> Tensor:
        return self.network.grids(pixels, [self.layer.name])[self.layer.name]
