"""`format-1` is a study as the first release wrote it. It must open whole, for ever: never write it anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny

import conceptlens as cl
from conceptlens.data import masks
from conceptlens.loce.query import embed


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
    again = embed(folder, folder.image_path(3), folder.mask(3), "4", tiny.network())
    assert np.allclose(again, study.vectors("4")[3], atol=1e-4)
