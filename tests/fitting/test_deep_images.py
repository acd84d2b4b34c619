"""A study of deep and multi-band images."""

import numpy as np
import pytest
import tifffile
import tiny
import torch
from PIL import Image

import conceptlens as cl


def data_set(folder, values, count=12):
    """`values` turns an 8-bit scene into what its file holds."""
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for number in range(count):
        rng, mask = np.random.default_rng(number), np.zeros((96, 104), np.uint8)
        mask[20:60, 4 * number : 4 * number + 40] = 255
        scene = rng.integers(0, 90, (96, 104, 3))
        scene[mask > 0] = 255, 40 + 10 * number, 60
        tifffile.imwrite(folder / "images" / f"{number}.tif", values(scene), photometric="rgb")
        Image.fromarray(mask).save(folder / "masks" / f"{number}.png")
    return folder


@pytest.mark.parametrize(
    "deep",
    [
        lambda x: (x * 257).astype(np.uint16),
        lambda x: (x * 4 + 29000).astype(np.uint16),
        lambda x: x / np.float32(255),
    ],
    ids=["16 bits", "thermal", "float"],
)
def test_a_deep_image_gives_the_vectors_of_its_8_bit_twin(tmp_path, deep):
    twin = tiny.fit(data_set(tmp_path / "twin", lambda x: x.astype(np.uint8)), tmp_path / "a")
    study = tiny.fit(data_set(tmp_path / "deep", deep), tmp_path / "b")
    assert (twin.vectors("4") * study.vectors("4")).sum(1).min() > 0.999
    assert study.folder.pixel_format.note in study.folder.data.notes
    shown, expected = (each.folder.image_file(each.folder.images.iloc[0]).read() for each in (study, twin))
    assert np.abs(np.asarray(shown, int) - np.asarray(expected)).max() <= 2


def test_the_window_is_kept_and_another_is_refused(tmp_path):
    data = data_set(tmp_path / "data", lambda x: (x * 16).astype(np.uint16))
    tiny.fit(data, tmp_path / "study", range=(0, 8000))
    assert tiny.fit(data, tmp_path / "study").folder.pixel_format.range == (0, 8000)
    with pytest.raises(cl.ConceptLensError, match="another `range="):
        tiny.fit(data, tmp_path / "study", range=(0, 4095))


def test_a_model_gets_all_of_its_bands(tmp_path):
    data = data_set(tmp_path / "data", lambda x: np.dstack([x, 255 - x[..., :2]]).astype(np.uint16) * 257)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(5, 16, 3, 4, 1), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3, 2, 1)
    )
    study = cl.fit(model, data, tmp_path / "study", size=(96, 104), mean=[0.5], std=[0.25], layers="2")
    assert study.folder.pixel_format.bands == (1, 2, 3, 4, 5) and study.folder.fits("2").ok.all()
    assert "data:image" in study.report(names=False).read_text("utf-8")


def test_check_warns_of_flat_images(tmp_path, cli):
    data = data_set(tmp_path / "data", lambda x: (x * 4).astype(np.uint16), count=4)
    arguments = ("check", tiny.MODEL, data, *tiny.ARGUMENTS, "-o", tmp_path / "sheet.png")
    assert "is flat" not in cli(*arguments).out
    assert "4 × warning, image is flat" in cli(*arguments, "--range", "0,65535").out
