"""`format-1` is a study as the first release wrote it. It must open whole, for ever: never write it anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from PIL import Image

import conceptlens as cl
from conceptlens.data import masks
from conceptlens.loce.query import embed
from conceptlens.store.shards import list_shards


@pytest.fixture
def study(tmp_path):
    return cl.open_study(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "study"))


def test_samples_fits_and_projections_are_all_there(study):
    assert (study.layers, study.concepts) == (["2", "4"], ["blue", "red"])
    assert len(study.samples) == len(study.folder.regions) == 12
    assert study.samples["box"][0].tolist() == [30, 24, 46, 40]
    assert masks.area(study.folder.mask(0)) == 16 * 16
    assert np.allclose(np.linalg.norm(study.vectors("4"), axis=1), 1)
    assert study.folder.projections("2", range(12)).shape == (12, 12, 12)
    assert study.metrics()["precision"].tolist() == [1, 1]
    assert "data:image" in study.report(names=False).read_text("utf-8")


def test_its_model_is_recognised_and_its_statistics_give_the_same_vectors(study):
    folder = study.folder
    again = embed(folder, folder.image_path(3), folder.mask(3), "4", {"model": tiny.network()})
    assert np.allclose(again, study.vectors("4")[3], atol=1e-4)


def items(study):
    """The study's images and masks, in the form that it was fitted from."""
    folder = study.folder
    for name, rows in folder.samples.groupby("image").indices.items():
        target = {folder.samples["concept"][row]: masks.decode(folder.mask(row)) for row in rows}
        yield {"name": name, "image": folder.image_path(rows[0]), "masks": target}


def refit(study, data):
    options = {"size": 48, "mean": [0.5] * 3, "std": [0.25] * 3, "layers": ["2", "4"]}
    return cl.fit(tiny.network(), data, study.path, **options)


def test_it_resumes_without_fitting_anything_again(study):
    shards, vectors = list_shards(study.path), study.vectors("4")
    resumed = refit(study, list(items(study)))
    assert list_shards(study.path) == shards
    assert resumed.samples["id"].tolist() == study.samples["id"].tolist()
    assert np.array_equal(resumed.vectors("4"), vectors)


def test_it_takes_a_new_image(study):
    data = list(items(study))
    flipped = np.asarray(Image.open(data[0]["image"]))[::-1]
    new = {"name": "new", "image": flipped, "masks": {"red": data[0]["masks"]["red"][::-1]}}
    assert len(refit(study, [*data, new]).samples) == 13


def test_a_setting_that_a_study_lacks_has_its_default(study):
    manifest = json.loads((study.path / "manifest.json").read_text())
    del manifest["settings"]["backgrounds"], manifest["settings"]["loss"]
    (study.path / "manifest.json").write_text(json.dumps(manifest))
    assert len(refit(study, list(items(study))).samples) == 12
