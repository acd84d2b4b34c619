"""Architectures that no adapter knows."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import Forward, assert_aligned, lit_cells, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F

from conceptlens.errors import ConceptLensError


def patches(arrange, patch=16, channels=8):
    """Patches, which `arrange` turns into the output of the layer `out`."""
    return Forward(
        lambda m, x: m.out(arrange(m.embed(x))), embed=nn.Conv2d(3, channels, patch, patch), out=nn.Identity()
    )


def tokens(grid):
    return grid.flatten(2).transpose(1, 2)


def extra(grid, count):
    return torch.ones(len(grid), count, grid.shape[1])


ARRANGEMENTS = {
    "BHWC": lambda g: g.permute(0, 2, 3, 1),
    "BCWH": lambda g: g.transpose(2, 3),
    "BNC": tokens,
    "BCN": lambda g: g.flatten(2),
    "NBC": lambda g: g.flatten(2).permute(2, 0, 1),
    "by column": lambda g: tokens(g.transpose(2, 3)),
    "mirrored": lambda g: g.flip(2, 3),
    "prefix": lambda g: torch.cat([extra(g, 5), tokens(g)], 1),
    "suffix": lambda g: torch.cat([tokens(g), extra(g, 12)], 1),
    "pooled prefix": lambda g: torch.cat([tokens(g).mean(1, keepdim=True), tokens(g)], 1),
    "shuffled": lambda g: tokens(g)[:, torch.arange(g[0, 0].numel()).flip(0).roll(5)],
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
@pytest.mark.parametrize(("size", "channels"), [((64, 96), 8), ((64, 64), 4), ((64, 96), 24)])
def test_every_arrangement_gives_the_same_grid(arrange, size, channels):
    """Also where H = W = C, and where N = C."""
    model, images = patches(arrange, channels=channels), noise(3, size)
    with opened(model, size) as network:
        grid = network.grids(images, ["out"])["out"]
    torch.testing.assert_close(grid, model.embed(images / 255))


def test_nine_tokens_are_not_a_three_by_three_grid():
    model = patches(lambda g: torch.cat([extra(g, 1), extra(g, 4), tokens(g)], 1), patch=14)
    with opened(model, (28, 28)) as network:
        assert (network.layer("out").height, network.layer("out").width) == (2, 2)
        assert lit_cells(network, "out", [(0, 1), (1, 0)]) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("batch_first", [True, False])
def test_pytorchs_own_transformer(batch_first):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=batch_first)
    model = Forward(
        lambda m, x: m.encoder(tokens(m.embed(x)).transpose(0, int(not batch_first))),
        embed=nn.Conv2d(3, 16, 16, 16),
        encoder=nn.TransformerEncoder(layer, 2, enable_nested_tensor=False),
    )
    with opened(model) as network:
        assert_aligned(network, "encoder.layers.1")


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: F.unfold(x, 16, stride=16).transpose(1, 2),
        lambda x: x.unfold(2, 16, 16).unfold(3, 16, 16).permute(0, 2, 3, 1, 4, 5).reshape(len(x), 24, 768),
        lambda x: tokens(F.pixel_unshuffle(x, 16)),
    ],
)
def test_patches_cut_without_a_convolution(cut):
    with opened(Forward(lambda m, x: m.embed(cut(x)), embed=nn.Linear(768, 8))) as network:
        assert (network.layer("embed").height, network.layer("embed").width) == (4, 6)
        assert_aligned(network, "embed")


def test_queries_are_refused_even_if_there_are_as_many_as_cells():
    def forward(m, x):
        memory = tokens(m.embed(x))
        return m.decoder(m.queries.expand(len(x), -1, -1), memory, memory, need_weights=False)[0]

    model = Forward(
        forward,
        embed=nn.Conv2d(3, 8, 16, 16),
        decoder=nn.MultiheadAttention(8, 2, batch_first=True),
        queries=nn.Parameter(torch.randn(1, 24, 8)),
    )
    with opened(model) as network, pytest.raises(ConceptLensError, match=r"no grid.*nearest.*embed"):
        network.layer("decoder")


@pytest.mark.parametrize(
    ("name", "message"), [("5", "no grid"), ("7", r"no grid.*\(1, 5\)"), ("33", "Unknown layer")]
)
def test_refusals_name_the_nearest_usable_layers(name, message):
    with (
        opened(small_cnn()) as network,
        pytest.raises(ConceptLensError, match=f"{message}.*usable layers are: [34]"),
    ):
        network.layer(name)


@pytest.mark.parametrize(
    ("pack", "names"),
    [
        (lambda a, b: (a, b), ["0", "1"]),
        (lambda a, b: [None, a, [b]], ["1", "2:0"]),
        (lambda a, b: {"p3": a, "size": 3, "pool": b}, ["p3", "pool"]),
    ],
)
def test_each_map_of_a_pyramid_can_be_chosen(pack, names):
    model = Forward(
        lambda m, x: m.fpn(x), fpn=Forward(lambda _, x: pack(F.avg_pool2d(x, 4), F.avg_pool2d(x, 8)))
    )
    names, images = [f"fpn:{name}" for name in names], noise(2)
    with opened(model) as network:
        grids = network.grids(images, names)
        with pytest.raises(ConceptLensError, match=f"Choose from: {', '.join(names)}"):
            network.layer("fpn")
    for name, stride in zip(names, (4, 8), strict=True):
        torch.testing.assert_close(grids[name], F.avg_pool2d(images / 255, stride))


def test_each_call_of_a_module_can_be_chosen():
    model, images = Forward(lambda m, x: m.twice(m.twice(x)), twice=nn.Conv2d(3, 3, 3, padding=1)), noise(2)
    with opened(model) as network:
        grids = network.grids(images, ["twice@2", "twice@1"])
        with pytest.raises(ConceptLensError, match="twice@1, twice@2"):
            network.layer("twice")
    torch.testing.assert_close(grids["twice@1"], model.twice(images / 255))
    torch.testing.assert_close(grids["twice@2"], model(images / 255))


def _pasted(images):
    canvas = images[0].new_full((len(images), 3, 320, 320), 0.5)
    for target, image in zip(canvas, images, strict=True):
        target[:, 112:208, 16:304] = F.interpolate(image[None], size=(96, 288), mode="bilinear")[0]
    return canvas


def _needs_a_list(images):
    if not isinstance(images, list):
        raise TypeError("a list of images")
    return F.pad(F.interpolate(torch.stack(images), size=(64, 192)), (0, 64, 0, 192))


@pytest.mark.parametrize(
    ("inside", "shape"),
    [
        (_pasted, (6, 18)),
        (_needs_a_list, (4, 12)),
        (lambda x: F.pad(F.interpolate(x, size=(80, 240)), (32, 32, 48, 48), mode="reflect"), (5, 15)),
        (lambda x: F.interpolate(x, size=(128, 128)), (8, 8)),
    ],
)
def test_a_detector_that_resizes_and_pads_inside(inside, shape):
    model = Forward(
        lambda m, x: m.body(inside(x)), body=nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Conv2d(8, 8, 4, 4))
    )
    with opened(model, (100, 300)) as network:
        assert (network.layer("body").height, network.layer("body").width) == shape
        corners = [(0, 0), (shape[0] - 1, shape[1] - 1), (0, shape[1] - 1)]
        assert lit_cells(network, "body", corners) == corners


def test_unpadded_convolutions_still_span_the_image():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.AvgPool2d(9, 1), nn.AvgPool2d(2))
    images = noise(1, (28, 40))
    with opened(model, (28, 40)) as network:
        grid = network.grids(images, ["2"])["2"]
    torch.testing.assert_close(grid, F.pad(model(images / 255), (2, 2, 2, 2), mode="replicate"))


def test_a_layer_that_sees_only_a_crop_is_refused():
    model = Forward(lambda m, x: m.conv(x[..., 20:44, 30:66]), conv=nn.Conv2d(3, 8, 3))
    with opened(model) as network, pytest.raises(ConceptLensError, match="no grid over the whole image"):
        network.layer("conv")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(33, 90), st.integers(33, 90)),
    st.lists(st.tuples(st.sampled_from([1, 3, 5]), st.sampled_from([1, 2])), min_size=1, max_size=4),
)
def test_padded_convolutions_give_their_output_unchanged(size, windows):
    layers = [nn.Conv2d(3, 3, kernel, stride, kernel // 2) for kernel, stride in windows]
    model, images = (
        nn.Sequential(nn.Conv2d(3, 3, 3, 1, 1), *layers, nn.Upsample(scale_factor=2)),
        noise(1, size),
    )
    with opened(model, size) as network:
        grids = network.grids(images, [str(len(layers)), "output"])
    torch.testing.assert_close(grids["output"], model(images / 255))
    torch.testing.assert_close(grids[str(len(layers))], model[:-1](images / 255))


def test_a_layout_that_cannot_be_traced_is_asked_for():
    model = patches(lambda g: torch.from_numpy(torch.cat([extra(g, 1), tokens(g)], 1).detach().numpy()))
    with (
        opened(model) as network,
        pytest.raises(ConceptLensError, match=r"cannot be established.*--layout out="),
    ):
        network.layer("out")
    with opened(model, layouts={"out": "BNC:1+4x6"}) as network:
        assert_aligned(network, "out")
    with opened(model, layouts={"*": "bnc:1+4x6"}) as network:
        assert_aligned(network, "out")


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ({"out": "BNC:5x5"}, "does not fit"),
        ({"out": "square"}, "is no layout"),
        ({"oot": "BCHW"}, "Unknown layer"),
    ],
)
def test_a_wrong_layout_is_refused(layouts, message):
    with pytest.raises(ConceptLensError, match=message), opened(patches(tokens), layouts=layouts):
        pass


def test_layers_after_noise_are_refused():
    model = Forward(lambda m, x: m.b(F.dropout(m.a(x))), a=nn.Conv2d(3, 4, 1), b=nn.Conv2d(4, 4, 1))
    with opened(model) as network:
        assert [layer.name for layer in network.layers()] == ["a"]
        with pytest.raises(ConceptLensError, match="random numbers"):
            network.layer("b")
