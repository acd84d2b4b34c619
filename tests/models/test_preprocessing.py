import pytest
import torch
from PIL import ImageOps
from tiny_models import SIZE, lit_cells, noise, opened
from torch import nn
from torchvision import transforms

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import open_network

MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]


def seen(**options):
    """What the model gets."""
    with open_network(nn.Sequential(nn.Identity()), size=SIZE, device="cpu", **options) as network:
        return network.grids(noise(2), ["0"])["0"]


@pytest.mark.parametrize(
    "options",
    [
        {"mean": MEAN, "std": STD},
        {"mean": [255 * each for each in MEAN], "std": [255 * each for each in STD], "pixel_range": 255},
        {"preprocess": transforms.Normalize(MEAN, STD)},
        {"preprocess": transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])},
        {
            "preprocess": lambda picture: {
                "pixel_values": [transforms.Normalize(MEAN, STD)(transforms.ToTensor()(picture)).numpy()]
            }
        },
    ],
)
def test_options_and_functions_agree(options):
    torch.testing.assert_close(seen(**options), transforms.Normalize(MEAN, STD)(noise(2) / 255))


def test_raw_bgr_pixels():
    torch.testing.assert_close(seen(pixel_range=255, bgr=True), noise(2).flip(1).float())


def test_an_unknown_normalisation_is_said(capsys):
    expected = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(noise(2) / 255)
    torch.testing.assert_close(seen(), expected)
    assert "--mean" in capsys.readouterr().err


def test_a_function_in_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("def prepare(x):\n    return x * 2 - 1\n")
    torch.testing.assert_close(seen(preprocess=f"{tmp_path}/mine.py:prepare"), noise(2) / 127.5 - 1)


def test_a_letterbox_is_cut_off_the_grid():
    def letterbox(picture):
        return transforms.ToTensor()(ImageOps.pad(picture, (192, 192), color=(114, 114, 114)))

    with opened(nn.Sequential(nn.Conv2d(3, 8, 16, 16)), (100, 300), preprocess=letterbox) as network:
        assert (network.layer("0").height, network.layer("0").width) == (4, 12)
        assert lit_cells(network, "0", [(0, 0), (3, 11)]) == [(0, 0), (3, 11)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preprocess": transforms.CenterCrop((56, 84))}, "crops the image"),
        ({"preprocess": transforms.RandomHorizontalFlip()}, "random augmentation"),
        ({"preprocess": lambda x: x.flip(-1)}, "flips"),
        ({"preprocess": lambda x: x.transpose(-1, -2)}, "turns"),
        ({"preprocess": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"preprocess": lambda x: x, "bgr": True}, "replaces"),
        ({"mean": MEAN}, "go together"),
        ({"mean": [124, 116, 104], "std": [58]}, "--pixel-range 255"),
        ({"mean": [0, 0], "std": [1]}, "one or three"),
        ({"mean": [0], "std": [0]}, "positive"),
    ],
)
def test_preprocessing_that_would_give_wrong_grids_is_refused(options, message):
    with pytest.raises(ConceptLensError, match=message):
        seen(**options)
