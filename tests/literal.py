"""The recipes as their formulas read, one sample at a time. Tests and benchmarks compare against these."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import interpolate


def bilinear(maps, shape):
    return interpolate(maps[None], shape, mode="bilinear", align_corners=False)[0]


def area_average(mask, shape):
    """Repeats the pixels until the cells divide them evenly."""
    values = np.asarray(mask, float)
    for axis, cells in enumerate(shape):
        values = np.moveaxis(values, axis, 0).repeat(cells, 0)
        values = np.moveaxis(values.reshape(cells, -1, values.shape[1]).mean(1), 0, axis)
    return torch.from_numpy(values)


def released_mask(mask, side):
    sigma = [max(0, (length / side - 1) / 2) for length in mask.shape]
    return bilinear(torch.from_numpy(gaussian_filter(mask.astype(float), sigma, mode="mirror"))[None], side)[
        0
    ]


def descent(grid, c, *, alpha=None, loss="paper", weight=1, start=None, pull=0, toward=0):
    """Resizes every channel to the size of the soft mask `c`, and lets autograd and AdamW do the rest."""
    activations, c = bilinear(grid, c.shape), c.to(grid.dtype)
    weight = torch.ones_like(c) * weight
    alpha = 1 - c.sum() / weight.sum() if alpha is None else alpha
    v = (torch.zeros(len(grid)) if start is None else start).to(grid.dtype).clone().requires_grad_()
    optimiser = torch.optim.AdamW([v], lr=0.1)
    for _ in range(50):
        z = (v[:, None, None] * activations).sum(0)
        p = torch.sigmoid(z)
        if loss == "dice":
            value = 1 - 2 * (c * p).sum() / ((weight * p).sum() + c.sum())
        else:
            hit, miss = (p, 1 - p) if loss == "paper" else map(torch.nn.functional.logsigmoid, (z, -z))
            value = -(alpha * c * hit + (1 - alpha) * (weight - c) * miss).sum() / weight.sum()
        optimiser.zero_grad()
        (value + pull * ((v - toward) ** 2).sum() if pull else value).backward()
        optimiser.step()
    return v.detach()


def whitening(grids):
    positions = grids.double().permute(0, 2, 3, 1).flatten(0, 2).numpy()
    covariance = np.cov(positions.T, bias=True)
    values, vectors = np.linalg.eigh(
        covariance + np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    )
    return positions.mean(0), vectors @ np.diag(values**-0.5) @ vectors.T


def ridge(views, mask, mean, matrix, void=None):
    """`views` is V × C × h × w."""
    cover = area_average(mask, views.shape[2:]).flatten().numpy()
    weight = np.ones_like(cover) if void is None else area_average(~void, views.shape[2:]).flatten().numpy()
    t = np.divide(cover, weight, out=np.zeros_like(cover), where=weight > 0)
    t, share = t - np.average(t, weights=weight) / 2, weight / weight.sum() / len(views)
    left, right = 5 * np.eye(len(mean)), 0
    for view in views:
        z = (view.double().flatten(1).T.numpy() - mean) @ matrix
        z -= np.average(z, axis=0, weights=weight) / 2
        left, right = left + z.T @ (share[:, None] * z), right + z.T @ (share * t)
    u = np.linalg.solve(left, right)
    return u / np.linalg.norm(u)


def planted(rng, channels, height, width, size=(120, 160)):
    """A noisy grid with a direction added under an elliptic mask."""
    y, x = np.mgrid[: size[0], : size[1]] / np.array(size)[:, None, None]
    (cy, cx), (ry, rx) = rng.uniform(0.2, 0.8, 2), rng.uniform(0.1, 0.3, 2)
    mask = ((y - cy) / ry) ** 2 + ((x - cx) / rx) ** 2 < 1
    signal = torch.from_numpy(rng.normal(size=(channels, 1, 1))) * area_average(mask, (height, width))
    return (signal + torch.from_numpy(rng.normal(0.2, 1, (channels, height, width)))).float(), mask


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def mean(grid, mask, centre, matrix):
    """The whitened mean of the cells under the mask, of unit length."""
    cover = np.asarray(area_average(mask, tuple(grid.shape[2:])), float)
    pooled = np.einsum("chw,hw->c", grid[0].numpy(), cover) / cover.sum()
    vector = np.asarray(matrix) @ (pooled - np.asarray(centre))
    return vector / np.linalg.norm(vector)
