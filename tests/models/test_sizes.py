"""Images of any shape, and with any number of channels."""

import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from tiny_models import SIZE, Forward, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F
from torchvision import transforms
from transformers.image_transforms import get_size_with_aspect_ratio

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import open_network
from conceptlens.models.sizes import InputShapes, SideLimits

SIDES = st.integers(30, 6000)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(SIDES, SIDES, st.sampled_from([((480, 640), 32), ((224, 224), 16), ((476, 644), 14)]))
def test_a_shape_has_the_networks_area_and_nearly_the_images_ratio(height, width, network):
    size, multiple = network
    rule = InputShapes.around(size, multiple)
    rows, columns = rule((height, width))
    assert rows % multiple == columns % multiple == 0
    assert 0.8 < rows * columns / (size[0] * size[1]) < 1.25
    assert rule((width, height)) == (columns, rows)
    if 1 / 4 <= width / height <= 4:
        assert 1 / 1.13 < (columns / rows) / (width / height) < 1.13
    assert len(rule.shapes) <= 11


def test_the_usual_formats_are_not_distorted():
    rule = InputShapes.around((480, 640), 32)
    images = [(3000, 4000), (4000, 6000), (1080, 1920), (32, 32), (200, 100)]
    assert list(map(rule, images)) == [(480, 640), (448, 672), (416, 736), (544, 544), (768, 384)]
    assert InputShapes.around((100, 300), 32)((200, 600)) == (100, 300)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(400, 1200), st.integers(400, 1200))
def test_side_limits_are_those_of_transformers(height, width):
    expected = get_size_with_aspect_ratio((height, width), 800, 1333)
    assert np.abs(np.subtract(SideLimits(800, 1333)((height, width)), expected)).max() <= 1


def test_equal_squares_in_portrait_and_landscape_images_come_out_equal():
    squares = []
    with opened(torchvision.models.resnet18(), (96, 128)) as network:
        for shape in [(150, 300), (300, 150)]:
            picture = Image.new("RGB", shape[::-1])
            picture.paste("white", (50, 50, 125, 125))
            white = network.resize(picture, network.input_size(shape))[0] > 127
            squares.append((int(white.any(1).sum()), int(white.any(0).sum())))
    assert squares[0] == squares[1] == squares[0][::-1]


def _tokens():
    return timm.create_model("test_vit", dynamic_img_size=True, depth=1)


def _padding():
    body = nn.Sequential(nn.Conv2d(3, 8, 8, 8))
    return Forward(lambda m, x: m.body(F.pad(x, (0, 200 - x.shape[3], 0, 200 - x.shape[2]))), body=body)


@pytest.mark.parametrize(("build", "layer"), [(small_cnn, "3"), (_tokens, "blocks.0"), (_padding, "body")])
@pytest.mark.parametrize("count", [1, 3])
def test_another_shape_gives_the_grids_of_a_network_opened_at_that_shape(build, layer, count):
    model = build()
    with opened(model) as network:
        size = network.input_size((300, 100))
        assert size[0] > 2 * size[1]
        images = noise(count, size)
        first, again = (network.grids(images, [layer])[layer] for _ in range(2))
        shape = network.layer(layer, size)
    with opened(model, size) as network:
        assert network.layer(layer) == shape
        torch.testing.assert_close(first, network.grids(images, [layer])[layer])
    assert torch.equal(first, again)
    assert not vars(first)


def test_a_single_image_of_a_new_shape_costs_one_pass():
    model, calls = small_cnn(), []
    with opened(model) as network:
        model.register_forward_pre_hook(lambda *_: calls.append(1))
        network.grids(noise(1, (96, 64)), ["0", "3"])
        assert network.layer("3", (96, 64)).height == 24
    assert len(calls) == 1


def test_a_model_that_adjusts_itself_to_a_shape_is_put_back():
    """As the Swin of transformers shrinks its windows for a small input, and never widens them again."""

    def forward(m, x):
        m.lowest = min(m.lowest, x.shape[2])
        return m.conv(x) * m.lowest

    model = Forward(forward, conv=nn.Conv2d(3, 4, 8, 8), lowest=1000)
    with opened(model) as network:
        network.grids(noise(1, network.input_size((100, 400))), ["output"])
        grid = network.grids(noise(1), ["output"])["output"]
    torch.testing.assert_close(grid, model(noise(1) / 255))


def _flattening():
    """Would also accept its input on end."""
    return nn.Sequential(nn.Conv2d(3, 4, 16, 16), nn.Flatten(), nn.Linear(4 * 4 * 6, 2))


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (_flattening, {}),
        (lambda: timm.create_model("test_vit", depth=1, dynamic_img_size=False), {}),
        (small_cnn, {"fixed_size": True}),
        (
            lambda: Forward(lambda m, x: m.a(x).flatten(2), a=nn.Conv2d(3, 4, 16, 16)),
            {"layouts": {"output": "BCN:4x6"}},
        ),
    ],
)
def test_a_model_with_a_fixed_input_always_gets_that(build, options):
    with opened(build(), **options) as network:
        assert network.fixed_size
        assert network.input_size((300, 100)) == SIZE
        with pytest.raises(ConceptLensError, match=r"\(B, 3, 64, 96\)"):
            network.grids(noise(1, SIZE[::-1]), [network.layers()[0].name])


def test_a_u_net_gets_multiples_of_its_stride():
    model = Forward(
        lambda m, x: m.up(m.down(x)) + x, down=nn.Conv2d(3, 4, 64, 64), up=nn.ConvTranspose2d(4, 3, 64, 64)
    )
    with opened(model, (192, 256)) as network:
        size = network.input_size((1080, 1920))
        assert size != network.size
        assert network.grids(noise(1, size), ["output"])["output"].shape[2:] == size


def test_a_users_letterbox_is_cut_off_at_every_shape():
    def letterbox(picture):
        return transforms.ToTensor()(ImageOps.pad(picture, (192, 192)))

    with opened(nn.Sequential(nn.Conv2d(3, 8, 16, 16)), (64, 192), preprocess=letterbox) as network:
        assert network.grids(noise(1, network.input_size((300, 100))), ["0"])["0"].shape[2:] == (12, 4)


def test_a_shape_that_the_model_refuses_after_all_names_the_way_out():
    def forward(m, x):
        assert x.shape[2] <= x.shape[3], "landscape only"
        return m.body(x)

    refused = pytest.raises(ConceptLensError, match=r"96x64.*landscape only.*--fixed-size")
    with opened(Forward(forward, body=small_cnn())) as network, refused:
        network.grids(noise(1, (96, 64)), ["body.3"])


def test_size_limits_are_kept_in_the_options_and_the_fingerprint():
    with open_network(small_cnn(), size_limits=(64, 100)) as network:
        options, fingerprint = json.loads(json.dumps(network.options)), network.fingerprint
    with open_network(small_cnn(), **options) as again:
        assert again.fingerprint == fingerprint
        assert [again.input_size(each) for each in [(300, 300), (500, 100)]] == [(64, 64), (100, 20)]
    with open_network(small_cnn(), size=options["size"]) as other:
        assert other.fingerprint != fingerprint


@pytest.mark.parametrize("channels", [2, 4, 13])
def test_a_model_gets_as_many_channels_as_it_takes(channels):
    model = small_cnn(channels=channels)
    bands = np.random.default_rng(0).integers(256, size=(*SIZE, channels), dtype=np.uint8)
    mean = np.linspace(0.1, 0.9, channels, dtype=np.float32)
    with open_network(model, size=SIZE, mean=mean, std=[0.5], device="cpu") as network:
        assert network.channels == channels
        grid = network.grids(network.resize(bands)[None], ["3"])["3"]
    pixels = torch.from_numpy((bands / np.float32(255) - mean) / 0.5).permute(2, 0, 1)[None]
    torch.testing.assert_close(grid, model[:4](pixels))
    with open_network(model, size=SIZE) as network:
        assert network.fingerprint
        with pytest.raises(
            ConceptLensError, match=f"takes {channels} channels.*has 3.*--bands.*--preprocess"
        ):
            network.resize(Image.new("RGB", (8, 8)))


def test_a_function_may_add_a_channel_or_take_them_all():
    model = small_cnn(channels=4)
    with opened(model, preprocess=lambda x: torch.cat([x, x[:, :1]], 1)) as network:
        assert network.channels == 3
    with opened(model, preprocess=transforms.Normalize([0.5] * 4, [0.5] * 4)) as network:
        assert network.channels == 4


def test_an_array_is_resized_as_its_picture_is():
    array = noise(1, (50, 130))[0].permute(1, 2, 0).numpy()
    with opened(small_cnn()) as network:
        assert torch.equal(network.resize(array), network.resize(Image.fromarray(array)))
