"""Deep images and training checkpoints, from the command line to the vectors."""

from argparse import Namespace
from pathlib import PureWindowsPath

import numpy as np
import pytest
import tifffile
import timm
import torch
from PIL import Image
from torch import nn

import conceptlens as cl

SIZE = (48, 64)
MAPS = {
    "11-bit colour": lambda pixels, _: pixels.astype(np.uint16) * 8,
    "12 bits and a hot pixel": lambda pixels, i: with_corner(
        pixels.astype(np.uint16) * 16, 4000 + 200 * (i % 2)
    ),
    "floating point": lambda pixels, _: pixels.astype(np.float32) / 255,
    "eight bands": lambda pixels, _: np.tile(pixels, 3)[..., :8].astype(np.uint16) * 8,
    "a page a band": lambda pixels, _: np.tile(pixels, 2)[..., :4].transpose(2, 0, 1),
}


def with_corner(values, value):
    values[0, 0] = value
    return values


def write_set(folder, convert=lambda pixels, _: pixels):
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for i in range(4):
        mask = np.zeros(SIZE, bool)
        mask[12:36, 8 + 6 * i : 36 + 6 * i] = True
        pixels = np.random.default_rng(i).integers(15, 110, (*SIZE, 3), dtype=np.uint8)
        pixels[mask] += np.array([130, 90, 20], np.uint8)
        values = convert(with_corner(pixels, 250), i)
        options = {"photometric": "rgb" if values.shape[2] == 3 else "minisblack"}
        if values.shape[:2] == SIZE:
            options["planarconfig"] = "contig"
        tifffile.imwrite(folder / f"images/{i}.tif", values, metadata=None, **options)
        Image.fromarray(mask).save(folder / f"masks/{i}.png")
    return folder


def network(channels=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(channels, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1))


def vectors(folder, channels=3, **options):
    options = {"size": SIZE, "layers": "2", "mean": [0.5], "std": [0.25], **options}
    return cl.fit(network(channels), folder, out=folder.with_suffix(".study"), **options).vectors()


def least_cosine(ours, theirs):
    return torch.cosine_similarity(torch.tensor(ours), torch.tensor(theirs)).min()


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return vectors(write_set(tmp_path_factory.mktemp("twin") / "set"))


@pytest.mark.parametrize("kind", MAPS)
def test_a_deep_image_gives_the_vectors_of_its_8_bit_twin(kind, twin, tmp_path, capsys):
    assert least_cosine(vectors(write_set(tmp_path / "set", MAPS[kind])), twin) > 0.995
    assert ("bands 1, 2, 3" if "band" in kind else "0 is black") in capsys.readouterr().err


def test_range_and_bands_undo_any_scale_and_order(twin, tmp_path):
    write_set(tmp_path / "set", lambda pixels, _: 7000 + 2 * pixels[..., [0, 2, 1, 0]].astype(np.uint16))
    assert least_cosine(vectors(tmp_path / "set", range=(7000, 7510), bands=(4, 3, 2)), twin) > 0.999


def test_a_model_with_four_channels_gets_four_bands(tmp_path):
    def dark_but_the_fourth(pixels, _):
        return np.dstack([np.zeros_like(pixels), pixels[..., 0]]).astype(np.uint16) * 16

    fitted = vectors(write_set(tmp_path / "four", dark_but_the_fourth), channels=4)
    assert fitted.shape == (4, 16) and np.abs(fitted).max(axis=1).min() > 0
    with pytest.raises(cl.ConceptLensError, match=r"takes 4 channels.*preprocess"):
        vectors(write_set(tmp_path / "three"), channels=4)

    def add_channel(pixels):
        return torch.cat([pixels, pixels[:, :1]], dim=1)

    added = vectors(write_set(tmp_path / "added"), channels=4, preprocess=add_channel, mean=None, std=None)
    assert added.shape == (4, 16)


def test_check_states_the_window_of_thermal_counts_and_warns_of_a_bad_one(cli, tmp_path):
    write_set(tmp_path / "set", lambda pixels, _: 7000 + 2 * pixels.astype(np.uint16))
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "net.pt")
    command = [
        "check",
        "timm:test_resnet",
        tmp_path / "set",
        "--weights",
        tmp_path / "net.pt",
        "--size",
        "48x64",
    ]
    chosen = cli(*command, "-o", tmp_path / "chosen.png")
    assert chosen.code == 0 and "7030 is black" in chosen.out + chosen.err
    assert " flat" not in chosen.out + chosen.err
    given = cli(*command, "--range", "0,65535", "-o", tmp_path / "given.png")
    assert " flat" in given.out + given.err


def test_check_takes_a_training_checkpoint_of_a_vit_at_another_size(cli, tmp_path):
    model = timm.create_model("test_vit", img_size=SIZE)
    model.head = nn.Sequential(nn.Dropout(), nn.Linear(model.num_features, 2))
    content = {"ema": {"module": model.state_dict()}, "args": Namespace(out=PureWindowsPath("C:/runs"))}
    torch.save(content, tmp_path / "last.ckpt")
    options = ["--weights", tmp_path / "last.ckpt", "--size", "48x64", "-o", tmp_path / "sheet.png"]
    done = cli("check", "timm:test_vit", write_set(tmp_path / "set"), *options)
    assert done.code == 0 and "4 samples" in done.out and "head of its own" in done.err
