import pytest
import timm
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import opened
from torch import nn

from conceptlens.models.fields import receptive_field


def probed(front, size, row, column):
    """The box of the pixels that have a gradient, as shares."""
    pixels = torch.rand(1, 3, *size, requires_grad=True)
    front(pixels)[0, :, row, column].sum().backward()
    ys, xs = pixels.grad[0].abs().sum(0).nonzero().T
    box = torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    return (box / torch.tensor(size[::-1] * 2)).tolist()


@pytest.mark.parametrize("size", [(224, 224), (160, 290)])
def test_resnet50_has_the_known_fields(size):
    known = {"layer1.0": 19, "layer1": 35, "layer2": 91, "layer3": 267, "layer4": 427}
    model = torchvision.models.resnet50().eval()
    with opened(model, size) as network:
        fields = {layer: receptive_field(network, layer) for layer in known}
    assert {layer: field.extent for layer, field in fields.items()} == {
        layer: pytest.approx((side, side), abs=1e-2) for layer, side in known.items()
    }
    assert [layer for layer, field in fields.items() if field.window] == ["layer3", "layer4"]
    # A maximum passes the gradient to one pixel of its window, and a mean to all.
    front = nn.Sequential(model.conv1, model.bn1, nn.AvgPool2d(3, 2, 1), model.layer1, model.layer2)
    for cell in [(9, 14), (0, 27)]:
        assert fields["layer2"].box(*cell) == pytest.approx(probed(front, size, *cell), abs=1e-4)


PAIRS = st.tuples(st.integers(1, 2), st.integers(1, 2))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.tuples(st.sampled_from([1, 3, 5]), st.sampled_from([1, 3, 5])), PAIRS, PAIRS),
        min_size=1,
        max_size=3,
    )
)
def test_fields_match_a_gradient_probe(windows):
    layers = [
        nn.Conv2d(
            3, 3, kernel, stride, [d * (k - 1) // 2 for k, d in zip(kernel, dilation, strict=True)], dilation
        )
        for kernel, stride, dilation in windows
    ]
    model, size = nn.Sequential(*layers), (150, 211)
    with opened(model, size) as network:
        field, shape = receptive_field(network, "output"), network.layer("output")
    cell = shape.height // 2, shape.width // 3
    assert field.box(*cell) == pytest.approx(probed(model, size, *cell), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "layer", "window"),
    [("test_vit", "blocks.2", (48, 48)), ("efficientnet_b0", "blocks.6.0", (64, 96))],
)
def test_a_field_over_the_whole_image_gives_way_to_a_stated_window(name, layer, window):
    with opened(timm.create_model(name), (128, 192)) as network:
        field = receptive_field(network, layer)
    assert field.extent is None
    assert f"{window[0]}×{window[1]} px" in str(field)
    assert field.box(0, 0) == pytest.approx((0, 0, window[1] / 192, window[0] / 128))
