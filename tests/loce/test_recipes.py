import literal
import numpy as np
import pytest
import torch

from conceptlens.errors import ConceptLensError
from conceptlens.loce import resample, thresholds
from conceptlens.loce.probe import Probe
from conceptlens.loce.settings import FitSettings
from conceptlens.loce.targets import Mask, Targets, as_views
from conceptlens.loce.whitening import Moments

CPU = torch.device("cpu")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def batch(channels=24, height=6, width=9, size=(120, 160), device="cpu"):
    """Three images with 2, 0 and 3 samples. The last sample has a void."""
    rng = np.random.default_rng(0)
    grids, masks = zip(*(literal.planted(rng, channels, height, width, size) for _ in range(5)), strict=True)
    grids = torch.stack([grids[0] + grids[1], grids[2], grids[2] + grids[3] + grids[4]])
    voids = [None] * 4 + [masks[2] & ~masks[4]]
    wrapped = [None if void is None else Mask.of(void) for void in voids]
    return (
        grids,
        masks,
        voids,
        Targets([0, 0, 2, 2, 2], list(map(Mask.of, masks)), wrapped, torch.device(device)),
    )


def ridge_probe(grids, device="cpu"):
    moments = Moments()
    moments.add(grids[:1].to(device))
    moments.add(grids[1:].to(device))
    whitening = moments.whitening()
    return Probe(FitSettings(), type(whitening)(whitening.mean.to(device), whitening.matrix.to(device)))


@pytest.mark.parametrize("size", [(480, 640), (37, 301), (100, 100), (1, 250)])
def test_masks_are_resized_as_stated(size):
    mask = np.random.default_rng(1).random(size) < 0.3
    mask[:, :20] = False
    assert np.allclose(Mask.of(mask).resized((10, 14), CPU), literal.area_average(mask, (10, 14)), atol=1e-5)
    soft = Mask.of(mask).resized((100, 100), CPU, resample.blurred)
    assert np.allclose(soft, literal.released_mask(mask, 100), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", ["paper", "cross-entropy", "dice"])
def test_descent_equals_autograd_on_resized_channels(loss, device):
    grids, masks, voids, targets = batch(device=device)
    vectors = (
        Probe(FitSettings("paper", loss=loss, resolution=40)).fit(as_views(grids.to(device)), targets).cpu()
    )
    for vector, image, mask, void in zip(vectors, targets.images, masks, voids, strict=True):
        weight = 1 if void is None else literal.area_average(~void, (40, 40))
        cover = literal.area_average(mask, (40, 40))
        assert np.allclose(
            vector, literal.descent(grids[image].double(), cover, loss=loss, weight=weight), atol=5e-3
        )


def test_released_takes_alpha_from_the_blurred_masks_support():
    grids, masks, _, targets = batch(size=(300, 420))
    vector = Probe(FitSettings("released")).fit(as_views(grids), targets)[0]
    soft = literal.released_mask(masks[0], 100)
    expected = literal.descent(grids[0].double(), soft, alpha=1 - (soft > 0).double().mean())
    assert np.allclose(vector, expected, atol=5e-3)


def test_start_from_and_pull_toward_a_global_vector():
    grids, masks, _, targets = batch()
    toward = torch.randn(5, 24, generator=torch.Generator().manual_seed(0))
    recipe = FitSettings("paper", start="global", pull=0.01, resolution=40)
    vector = Probe(recipe).fit(as_views(grids), targets, toward=toward)[1]
    cover = literal.area_average(masks[1], (40, 40))
    expected = literal.descent(grids[0].double(), cover, start=toward[1], pull=0.01, toward=toward[1])
    assert np.allclose(vector, expected, atol=5e-3)


@pytest.mark.parametrize("start", ["ones", "uniform", "normal"])
def test_a_start_depends_on_the_samples_seed_alone(start):
    grids, _, _, targets = batch()
    probe = Probe(FitSettings("paper", start=start, resolution=20))
    together = probe.fit(as_views(grids), targets, [5, 6, 7, 8, 9])
    alone = probe.fit(as_views(grids), Targets([2], targets.masks[3:4], [None], CPU), [8])
    from_zero = Probe(FitSettings("paper", resolution=20)).fit(as_views(grids), targets)
    assert np.allclose(together[3], alone[0], atol=5e-3)
    assert not np.allclose(together, from_zero, atol=0.1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [24, 200], ids=["few channels", "few cells"])
def test_ridge_equals_its_normal_equations(channels, device):
    grids, masks, voids, targets = batch(channels, device=device)
    grids += 30  # a large mean must not cost precision
    vectors = ridge_probe(grids, device).fit(as_views(grids.to(device)), targets).cpu()
    mean, matrix = literal.whitening(grids)
    for vector, image, mask, void in zip(vectors, targets.images, masks, voids, strict=True):
        assert np.allclose(vector, literal.ridge(grids[image][None], mask, mean, matrix, void), atol=1e-4)


def test_ridge_over_several_views_centres_each():
    grids, masks, _, targets = batch()
    grids[1] += 3
    vector = ridge_probe(grids).fit(as_views(grids, 3), Targets([0], targets.masks[:1], [None], CPU))[0]
    assert np.allclose(vector, literal.ridge(grids, masks[0], *literal.whitening(grids)), atol=1e-4)


def test_filter_and_bias_give_the_stated_iou_and_no_threshold_is_much_better():
    grids, masks, _, targets = batch()
    probe = ridge_probe(grids)
    read = probe.read(as_views(grids), targets, probe.fit(as_views(grids), targets))
    for at in range(4):
        raw = torch.einsum("c,chw->hw", read["filters"][at], grids[targets.images[at]]) + read["bias"][at]
        assert np.allclose(raw, read["projections"][at], atol=0.01)
        z, c = literal.bilinear(raw[None], (100, 100))[0], literal.area_average(masks[at], (100, 100))
        ious = [c[z > cut].sum() / ((z > cut).sum() + c[z <= cut].sum()) for cut in [0, *z.flatten()[::40]]]
        assert ious[0] == pytest.approx(read["iou"][at].item(), abs=1e-3)
        assert ious[0] > max(ious) - 0.005


def test_each_status():
    cover = torch.zeros(4, 100, 100)
    cover[:, :50] = 1
    maps = torch.stack([cover[0] - 0.5, 0.5 - cover[0], cover[0] + 1, cover[0] * torch.nan])
    iou, status = thresholds.judge(maps, cover, torch.ones_like(cover))
    assert [thresholds.STATUSES[each] for each in status] == [
        "ok",
        "no overlap",
        "covers everything",
        "not finite",
    ]
    assert iou.tolist() == [1, 0, 0.5, 0]


@pytest.mark.parametrize("value", [0.0, torch.nan, torch.inf])
def test_a_dead_or_broken_grid_fails_its_own_fits_only(value):
    grids, _, _, targets = batch()
    grids[0] = value
    probe = ridge_probe(grids)
    read = probe.read(as_views(grids), targets, probe.fit(as_views(grids), targets))
    assert (read["status"] == 0).tolist() == [False, False, True, True, True]


def test_options_of_the_paper_recipe_are_refused_for_ridge():
    with pytest.raises(ConceptLensError, match="--recipe=paper"):
        FitSettings.chosen({"loss": "dice"})
