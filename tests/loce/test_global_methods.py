import literal
import numpy as np
import pytest
import torch

from conceptlens.loce.baselines.net2vec import net2vec, sparse_net2vec
from conceptlens.loce.baselines.netdissect import netdissect
from conceptlens.loce.noise import gaussian, salt_and_pepper
from conceptlens.loce.segmenter import Examples, Segmenter, presence_gates
from conceptlens.loce.targets import Mask, Targets, as_views


@pytest.fixture(scope="module")
def scenes():
    """Six images of two concepts, which light channels 3 and 7."""
    rng = np.random.default_rng(0)
    masks = [literal.planted(rng, 1, 1, 1)[1] for _ in range(6)]
    grids = torch.from_numpy(rng.normal(-0.5, 0.1, (6, 20, 12, 16))).float()
    concepts = torch.arange(6) % 2
    for grid, mask, concept in zip(grids, masks, concepts, strict=True):
        grid[3 + 4 * concept] += 3 * literal.area_average(mask, (12, 16))
    batches = [
        Examples(
            as_views(grids[part]),
            Targets(range(3), list(map(Mask.of, masks[part])), [None] * 3, grids.device),
            concepts[part],
        )
        for part in (slice(3), slice(3, 6))
    ]
    return grids, masks, batches


def mean_iou(segmenter, batches, oracle=False):
    both, union = torch.cat([segmenter.overlaps(batch, oracle) for batch in batches]).T
    return (both / union).mean().item()


def test_net2vec_equals_autograd_on_the_summed_loss(scenes):
    grids, masks, batches = scenes
    c = torch.stack([literal.area_average(mask, (100, 100)) for mask in masks[::2]])
    activations = torch.stack([literal.bilinear(grid.double(), (100, 100)) for grid in grids[::2]])
    alpha = 1 - c.mean((1, 2), keepdim=True)
    v = torch.zeros(20, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.AdamW([v], lr=0.1)
    for _ in range(50):
        p = torch.einsum("c,nchw->nhw", v, activations).sigmoid()
        optimiser.zero_grad()
        (-(alpha * c * p + (1 - alpha) * (1 - c) * (1 - p)).mean((1, 2)).sum()).backward()
        optimiser.step()
    assert np.allclose(net2vec(batches, 2).filters[0, 0], v.detach(), atol=5e-3)


def test_sparse_net2vec_keeps_the_largest_channels(scenes):
    full = net2vec(scenes[2], 2)
    sparse = sparse_net2vec(scenes[2], full, 4).filters[:, 0]
    assert (sparse != 0).sum(1).tolist() == [4, 4]
    assert sparse.argmax(1).tolist() == [3, 7]


def test_netdissect_finds_the_planted_channels_at_their_top_quantile(scenes):
    grids, _, batches = scenes
    found = netdissect(batches, 2)
    assert found.filters[:, 0].argmax(1).tolist() == [3, 7]
    assert (grids[:, 3] >= -found.offsets[0]).float().mean() == pytest.approx(0.005, abs=0.001)


def test_calibration_finds_the_threshold_and_the_oracle_is_a_bound(scenes):
    filters = torch.eye(20)
    rough = Segmenter.of([filters[[3, 5]], filters[[7]]])
    calibrated = rough.calibrated(scenes[2])
    assert mean_iou(rough, scenes[2]) < 0.8
    assert 0.85 < mean_iou(calibrated, scenes[2]) <= mean_iou(calibrated, scenes[2], oracle=True)


def test_a_gate_lies_between_present_and_absent_peaks():
    peaks = torch.tensor([[5.0, 2], [4, 3], [1, 4], [-1, 5]])
    present = torch.tensor([[True, True], [True, True], [False, True], [False, True]])
    assert presence_gates(peaks, present).tolist() == [2.5, 1]


def test_noise_has_the_stated_strength():
    grey, rng = np.full((3, 200, 200), 128, np.uint8), np.random.default_rng(0)
    assert gaussian(grey, 0.05, rng).std() == pytest.approx(12.75, rel=0.02)
    spotted = salt_and_pepper(grey, 0.01, rng)
    assert [(spotted == value).all(0).sum() for value in (0, 255)] == [200, 200]
    assert (grey == 128).all()
