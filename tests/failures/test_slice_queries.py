"""A classifier with a real weak spot: the training split's count, and new images ranked by the slice."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import conceptlens as cl


def draw(path, striped, dark, rng):
    pixels = rng.integers(120, 200, (32, 32, 3))
    if striped:
        pixels[::4] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels * (0.3 if dark else 1)).astype(np.uint8)).save(path)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The predictions are wrong on dark images: a quarter of `val`, and 4 of the 40 in `train`."""
    root, rng, lines = tmp_path_factory.mktemp("classes"), np.random.default_rng(0), ["file,prediction"]
    for split, count, every in (("train", 20, 10), ("val", 60, 4)):
        for name, other in (("plain", "striped"), ("striped", "plain")):
            for number in range(count):
                file, dark = f"{split}/{name}/{rng.integers(10**9)}.png", number % every == 0
                draw(root / "data" / file, name == "striped", dark, rng)
                lines.append(f"{file},{other if dark else name}")
    (root / "predictions.csv").write_text("\n".join(lines))
    for number in range(20):
        draw(root / "new" / f"{'dark' if number < 5 else 'light'}{number}.png", number % 2, number < 5, rng)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 1))
    predictions = root / "predictions.csv"
    return cl.fit(model, root / "data", root / "study", layers=["2"], size=(32, 32), predictions=predictions)


def test_the_slice_is_named_by_its_look_and_counted_in_training(study):
    (spot,) = study.weak_spots().itertuples()
    assert 28 <= spot.objects == spot.errors <= 30 and spot.in_training == 4
    assert "dark" in spot.title or "underexposed" in spot.title
    assert study.slice_members(1)["image"].str.startswith("val/").all()


def test_a_slice_and_its_query_file_rank_new_images(study, tmp_path):
    new = study.path.parent / "new"
    ranked = study.similar_images(new, 1)
    assert len(ranked) == 20 and ranked["image"].head(5).str.contains(r"dark\d").all()
    study.slice_members(1, out=tmp_path / "query.json")
    assert study.similar_images(new, tmp_path / "query.json", top=5).equals(ranked.head(5))
    query = json.loads((tmp_path / "query.json").read_text()) | {"measure": None}
    (tmp_path / "vectors.json").write_text(json.dumps(query))
    assert study.similar_images(new, tmp_path / "vectors.json", top=5)["image"].str.contains(r"dark\d").all()
