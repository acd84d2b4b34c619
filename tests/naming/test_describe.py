import shutil

import numpy as np
import pytest
from PIL import Image

import conceptlens as cl
from conceptlens.errors import ConceptLensError
from conceptlens.naming.encoder import Encoder

# Channel 0 is redness, 1 is blueness, and 2 is dead. A cell sees 16 × 16 pixels.
MODEL = """
import torch

def build():
    conv = torch.nn.Conv2d(3, 3, 16, stride=16, bias=False)
    mixes = torch.tensor([[1.0, -1, -1], [-1, -1, 1], [0, 0, 0]])
    conv.weight.data = mixes[:, :, None, None].repeat(1, 1, 16, 16)
    return torch.nn.Sequential(conv, torch.nn.ReLU())
"""
FEEDING = {"layer": "1", "size": (48, 64), "mean": [0, 0, 0], "std": [1, 1, 1]}
PATCHES = ["red", "blue", "lime", "yellow", "cyan", "white"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "colours.py"
    path.write_text(MODEL)
    return f"{path}:build"


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    """Each image is twice the input's size, and has one coloured cell on black."""
    folder = tmp_path_factory.mktemp("probes")
    for colour in PATCHES:
        for cell in range(10):
            x, y = cell % 4 * 32, cell // 4 * 32
            image = Image.new("RGB", (128, 96))
            image.paste(colour, (x, y, x + 32, y + 32))
            image.save(folder / f"{colour}-{x}-{y}.png")
    return folder


@pytest.mark.parametrize("strategy", ["max", "mean-max"])
def test_channels_are_named_from_their_receptive_fields(model, probes, colour_naming, strategy):
    found = cl.describe(model, probes, channels=True, strategy=strategy, **FEEDING, **colour_naming)
    assert [each.common for each in found] == ["red", "blue", None]
    assert len(found[0].crops) == 6
    for crop in found[0].crops:
        colour, x, y = crop.path.stem.split("-")
        assert (colour, crop.box) == ("red", (int(x), int(y), int(x) + 32, int(y) + 32))


def test_where_no_word_is_reliable_a_measured_trait_from_the_vocabulary_names(
    model, probes, colour_naming, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        type(Encoder.towers), "encode_images", lambda _, images: np.eye(10)[[0] * len(images)]
    )
    options = {"channels": True, **FEEDING, **colour_naming}
    found = cl.describe(model, probes, **options)
    assert [each.common for each in found] == ["red", "blue", None]
    assert found[0].measured == "red: 100% of the pixels, against 0%"
    assert found[0].measured in found.save(tmp_path / "page.html").read_text("utf-8")
    assert cl.describe(model, probes, **options | {"vocabulary": ["cyan", "white"]})[0].common is None


def test_mean_takes_whole_images(model, probes, colour_naming):
    (found,) = cl.describe(model, probes, vectors=[0, 5, 0], strategy="mean", **FEEDING, **colour_naming)
    assert {(crop.path.name[:4], crop.box) for crop in found.crops} == {("blue", (0, 0, 128, 96))}


def test_words_depend_neither_on_the_other_vectors_nor_on_the_files_order(model, probes, colour_naming):
    options, vectors = {**FEEDING, **colour_naming}, np.eye(3)
    together = cl.describe(model, probes, vectors=vectors, **options)
    assert (
        cl.describe(model, sorted(probes.iterdir())[::-1], vectors=3 * vectors[1], **options) == together[1:2]
    )


def test_under_the_published_prior_one_vector_alone_scores_nothing(model, probes, colour_naming):
    options = {"prior": "published", **FEEDING, **colour_naming}
    (alone,) = cl.describe(model, probes, channels=True, only=[0], **options)
    assert (alone.common, alone.scores) == (None, [0] * 5)
    assert cl.describe(model, probes, channels=True, only=[1, 0], **options).table()["common"].tolist() == [
        "blue",
        "red",
    ]


def test_the_command_prints_json_writes_the_crops_and_counts_what_it_skips(
    model, probes, clip, cli, tmp_path
):
    images = shutil.copytree(probes, tmp_path / "images")
    (images / "broken.png").write_bytes(b"no picture")
    shutil.copy(images / "red-0-0.png", images / "same.png")
    np.save(tmp_path / "cavs.npy", np.eye(3)[:2])
    (tmp_path / "words.txt").write_text("cat\n<script>dog</script>\nbird\n")
    outcome = cli(
        *("describe", model, images, "--layer", "1", "--size", "48x64", "--vectors", tmp_path / "cavs.npy"),
        *("--encoder", clip, "--vocabulary", tmp_path / "words.txt", "-o", tmp_path / "page.html", "--json"),
    )
    assert [sorted(each["top"]) for each in outcome.json] == [["<script>dog</script>", "bird", "cat"]] * 2
    assert all(each["common"] in (None, *each["top"]) for each in outcome.json)
    assert "broken.png" in outcome.err
    assert "same.png" in outcome.err
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<img src") == 12
    assert "&lt;script&gt;dog" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `vectors="),
        ({"vectors": np.ones((2, 4))}, "has 3 channels"),
        ({"vectors": np.ones((0, 3))}, "has 3 channels"),
        ({"vectors": [[1, 0, 0], [0, np.nan, 0]]}, "Vector 1 is zero or not finite"),
        ({"vectors": [["a", "b", "c"]]}, "array of numbers"),
        ({"vectors": __file__}, "array of numbers"),
        ({"channels": True, "only": [3]}, "no channel 3"),
        ({"channels": True, "strategy": "min"}, "Unknown strategy"),
        ({"channels": True, "prior": "flat"}, "Unknown prior"),
        ({"channels": True, "count": 60}, "at most half"),
    ],
)
def test_mistakes_are_named(model, probes, colour_naming, options, message):
    with pytest.raises(ConceptLensError, match=message):
        cl.describe(model, probes, **options, **FEEDING, **colour_naming)


def test_too_few_images_are_refused(model, probes, colour_naming):
    with pytest.raises(ConceptLensError, match="at least 10 different images"):
        cl.describe(model, sorted(probes.iterdir())[:4], channels=True, **FEEDING, **colour_naming)
