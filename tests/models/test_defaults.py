"""Default layers reach the end of the network."""

import pytest
import torch
import torchvision
from tiny_models import Forward, noise, opened
from torch import nn
from torch.nn import functional as F
from torchvision.models import detection, segmentation

SIZE = (96, 128)


@pytest.mark.parametrize(
    ("size", "expected"),
    [(64, ["layer2.1", "layer3.1", "layer4.1"]), (128, ["layer3.0", "layer4.0", "layer4.1"])],
)
def test_a_resnet_ends_at_its_last_block_however_small_its_grid(size, expected):
    with opened(torchvision.models.resnet18(), size) as network:
        assert network.default_layers() == expected


def _plain_segmenter(*head):
    backbone = nn.Sequential(*list(torchvision.models.resnet18().children())[:7])
    return Forward(
        lambda m, x: F.interpolate(m.head(m.backbone(x)), x.shape[2:]),
        backbone=backbone,
        head=nn.Sequential(*head),
    )


@pytest.mark.parametrize(
    ("build", "last"),
    [
        (lambda: _plain_segmenter(nn.Conv2d(256, 11, 1)), "head.0"),
        (lambda: _plain_segmenter(nn.Conv2d(256, 1, 1)), "head.0"),
        (lambda: _plain_segmenter(nn.Conv2d(256, 8, 1), nn.GELU(), nn.Conv2d(8, 11, 1)), "head.1"),
        (lambda: segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), "classifier.cbr"),
        (lambda: detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None), "rpn.head.conv"),
    ],
)
def test_two_checkpoints_with_one_frozen_backbone_differ_in_a_default_layer(build, last):
    model, grids = build(), []
    for _ in range(2):
        with opened(model, SIZE) as network:
            layers = network.default_layers()
            grids.append(network.grids(noise(1, SIZE), layers))
        with torch.no_grad():
            for name, weight in model.named_parameters():
                if not name.startswith("backbone."):
                    weight.normal_()
    assert [torch.equal(grids[0][layer], grids[1][layer]) for layer in layers] == [True, True, False]
    assert layers[-1].partition("@")[0] == last
