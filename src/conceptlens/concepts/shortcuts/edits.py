"""Edits of pixels. An image is a uint8 tensor C × H × W, and a region a boolean one of H × W."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, interpolate

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 as shares of the image

COARSE = 32  # pixels a side at which figure and ground are told apart
EDGE, MIDDLE = 0.44, 0.25  # distances from the centre, as shares of a side
COLOUR_SPREAD = 20.0  # grey levels within which two colours count as alike
NOISE = 5.0  # grey levels. It keeps a colour map from amplifying a channel that hardly varies


def resized(values: Tensor, size: tuple[int, ...]) -> Tensor:
    """C × h × w as floats of another size."""
    if values.shape[1:] == tuple(size):
        return values.float()
    shrinks = size[0] < values.shape[1]
    return interpolate(values[None].float(), tuple(size), mode="bilinear", antialias=shrinks)[0]


def box_region(box: Box, size: tuple[int, ...]) -> Tensor:
    x0, y0, x1, y1 = np.rint(np.multiply(box, [size[1], size[0]] * 2)).astype(int)
    region = torch.zeros(size[0], size[1], dtype=torch.bool)
    region[y0:y1, x0:x1] = True
    return region


def box_elsewhere(box: Box, random: np.random.Generator, avoid: Tensor | None = None) -> Box:
    """A random box of the same size, which overlaps neither the given one nor `avoid`, as far as it can."""
    taken = box_region(box, (COARSE, COARSE)).float()
    if avoid is not None:
        taken += resized(avoid[None], (COARSE, COARSE))[0]
    sides = np.subtract(box[2:], box[:2])
    boxes = [(x, y, x + sides[0], y + sides[1]) for x, y in (random.random((20, 2)) * (1 - sides)).tolist()]
    return min(boxes, key=lambda each: float(taken[box_region(each, (COARSE, COARSE))].sum()))


def moved(image: Tensor, source: Box, target: Box) -> Tensor:
    """The image, shifted so that what lay in one box lies in the other."""
    height, width = image.shape[1:]
    return image.roll(
        (round((target[1] - source[1]) * height), round((target[0] - source[0]) * width)), (1, 2)
    )


def pasted(image: Tensor, source: Tensor, region: Tensor) -> Tensor:
    """The image with the region taken from `source`, which is stretched to its size."""
    return torch.where(region, resized(source, image.shape[1:]).round().to(torch.uint8), image)


def erased(image: Tensor, region: Tensor) -> Tensor:
    """The region is filled smoothly from what lies around it, from the coarsest scale to the finest."""
    known = (~region)[None].float()
    both = adaptive_avg_pool2d(torch.cat([image * known, known]), COARSE)
    fill = torch.full((len(image), 1, 1), 127.0)
    for side in (1, 2, 4, 8, 16, COARSE):
        sums = adaptive_avg_pool2d(both, side)
        trust = (4 * sums[-1:]).clamp(max=1)
        fill = trust * sums[:-1] / sums[-1:].clamp(min=1e-6) + (1 - trust) * resized(fill, (side, side))
    return pasted(image, fill, region)


def middle_enlarged(image: Tensor) -> Tensor:
    height, width = image.shape[1:]
    return image[:, height // 4 : height - height // 4, width // 4 : width - width // 4]


def edge_and_middle(size: tuple[int, ...] = (COARSE, COARSE)) -> tuple[Tensor, Tensor]:
    y, x = _from_centre(size)
    return torch.maximum(y, x) >= min(EDGE, float(y.max()), float(x.max())), y.hypot(x) <= MIDDLE


def _from_centre(size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    y, x = (((torch.arange(side) + 0.5) / side - 0.5).abs() for side in size)
    return y[:, None], x[None]


def guessed_surroundings(image: Tensor) -> Tensor:
    """Where no mask says: the pixels whose colour is commoner at the image's edge than in its middle."""
    pixels, (edge, middle) = resized(image, (COARSE, COARSE)).flatten(1).T, edge_and_middle()

    def density(where: Tensor) -> Tensor:
        distances = torch.cdist(pixels, pixels[where.flatten()][::2]) / COLOUR_SPREAD
        return (distances.square().clamp(max=30) / -2).exp().mean(1).add(1e-3).view(COARSE, COARSE)

    y, x = _from_centre((COARSE, COARSE))
    odds = (density(edge) / density(middle)).log().clamp(-2, 2) + 10 * (y.hypot(x) - 0.4)
    odds = avg_pool2d(odds[None], 3, 1, 1, count_include_pad=False)[0]
    return resized(odds.masked_fill(edge, 2).masked_fill(middle, -2)[None], image.shape[1:])[0] > 0


@dataclass(frozen=True, eq=False)
class ColourMap:
    """pixel → matrix · pixel + shift."""

    matrix: Tensor
    shift: Tensor

    @classmethod
    def between(cls, source: Tensor, target: Tensor) -> "ColourMap":
        """The least change that gives `source` the mean and covariance of `target`. Both are pixels × C."""
        noise = NOISE**2 * torch.eye(source.shape[1], dtype=torch.float64)
        before, after = (each.double().T.cov() + noise for each in (source, target))
        root, inverse_root = _power(before, 0.5), _power(before, -0.5)
        matrix = (inverse_root @ _power(root @ after @ root, 0.5) @ inverse_root).float()
        return cls(matrix, target.mean(0) - matrix @ source.mean(0))

    def __call__(self, image: Tensor) -> Tensor:
        return _as_image(torch.einsum("dc,chw->dhw", self.matrix, image.float()) + self.shift[:, None, None])

    def inverse(self) -> "ColourMap":
        matrix = self.matrix.inverse()
        return ColourMap(matrix, -matrix @ self.shift)


def random_cast(image: Tensor, as_large_as: Tensor, random: np.random.Generator) -> Tensor:
    """The image shifted towards a random colour, by as much as the other version differs from it."""
    length = (as_large_as.float() - image).square().sum(0).mean().sqrt()
    direction = torch.from_numpy(random.standard_normal(len(image))).float()
    return _as_image(image + (length * direction / direction.norm())[:, None, None])


def _power(symmetric: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric)
    return vectors * values**exponent @ vectors.T


def _as_image(values: Tensor) -> Tensor:
    return values.round().clamp(0, 255).to(torch.uint8)
