import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pycocotools.coco import COCO
from synthetic import synthetic_study

from conceptlens.analysis import export
from conceptlens.api.study import Study
from conceptlens.data import masks
from conceptlens.data.dataset import Tally
from conceptlens.data.formats import open_dataset
from conceptlens.errors import ConceptLensError

NAMES = np.array(["=1+1", 'a "b",\nc', "猫"])
TRUE = np.arange(60) % 3
WRONG, TWICE, FAILED = 10, [30, 31], 59


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    layers = {
        name: 5 * np.eye(size)[TRUE] + rng.normal(0, 0.5, (60, size)) for name, size in (("a", 6), ("b", 9))
    }
    layers["a"][FAILED] = np.nan
    labels, images = TRUE.copy(), np.arange(60)
    labels[WRONG], images[TWICE] = 0, TWICE[0]
    status = np.where(images == FAILED, "not finite", "ok")
    boxes = np.tile([3, 5, 40, 30], (60, 1))
    path = tmp_path_factory.mktemp("study")
    return synthetic_study(path, layers, NAMES[labels], images=images, boxes=boxes, status=status)


@pytest.fixture
def study(folder):
    return Study(folder.path)


def test_parquet_has_a_row_per_sample_and_layer(folder, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "NUMBERS_AT_ONCE", 150)
    path = cli("export", folder.path, tmp_path / "new" / "t.parquet", "--json").json["file"]
    assert pq.ParquetFile(path).num_row_groups == 7
    for layer, table in pd.read_parquet(path).groupby("layer"):
        fits = folder.fits(layer)
        expected = {"vector": fits.vectors, "filter": fits.filters, "bias": fits.bias, "fit_iou": fits.iou}
        for name, values in expected.items():
            np.testing.assert_array_equal(np.array(table[name].tolist(), np.float32), values)
        for name in ("image", "concept", "area"):
            assert table[name].tolist() == folder.samples[name].tolist()
        assert table["status"].tolist() == fits.status.tolist()
        assert table["annotation_ids"].map(list).tolist() == [[id] for id in range(1, 61)]
        assert np.flatnonzero(table["projection_x"].isna()).tolist() == [FAILED]


def test_the_coordinates_are_those_of_the_map(study, tmp_path):
    table = pd.read_parquet(study.export(tmp_path / "t.parquet", "b")).dropna()
    np.testing.assert_allclose(
        table[["projection_x", "projection_y"]], study.map(layer="b")[["x", "y"]], 1e-6
    )
    assert "projection_x" not in pd.read_parquet(study.export(tmp_path / "t.parquet", analysis=False))


def test_csv_loses_no_digit_and_holds_no_formula(study, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "NUMBERS_AT_ONCE", 150)
    with study.export(tmp_path / "t.CSV").open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    assert len(lines) == 120
    assert [line["concept"] for line in lines[:3]] == ["'=1+1", NAMES[1], NAMES[2]]
    assert json.loads(lines[4]["annotation_ids"]) == [5]
    for layer, part in (("a", lines[:60]), ("b", lines[60:])):
        found = np.array([json.loads(line["vector"]) for line in part], np.float32)
        np.testing.assert_array_equal(found, folder.fits(layer).vectors)


def test_the_suspects_open_as_coco(study, folder, tmp_path):
    path = study.export(tmp_path / "suspects.json")
    coco = COCO(path)
    assert list(coco.anns) == [WRONG + 1, TWICE[1] + 1, TWICE[0] + 1]
    wrong, _, double = coco.anns.values()
    assert coco.cats[wrong["category_id"]]["name"] == NAMES[0] and len(coco.cats) == 3
    assert wrong["attributes"]["suggested"] == NAMES[TRUE[WRONG]]
    assert double["attributes"]["also_labelled"] == NAMES[TRUE[TWICE[1]]]
    assert (wrong["image_id"], wrong["bbox"], wrong["area"]) == (WRONG, [3, 5, 37, 25], 37 * 25)
    np.testing.assert_array_equal(masks.decode(coco.annToRLE(wrong)), masks.decode(folder.mask(WRONG)))
    assert [len(image.regions) for image in open_dataset(path, images=folder.root).scan(Tally())] == [1, 2]
    assert list(COCO(study.export(path, top=1)).anns) == [WRONG + 1]


@pytest.mark.parametrize(("own", "exported"), [([7, 3, 20], [7, 3, 20]), ([0, 1, 2], [1, 2, 3])])
def test_categories_keep_their_ids_unless_one_is_0(study, tmp_path, own, exported):
    study.folder.data = replace(study.folder.data, categories=list(zip(own, NAMES.tolist(), strict=True)))
    assert list(COCO(study.export(tmp_path / "suspects.json")).cats) == exported


@pytest.mark.parametrize("name", ["manifest.json", "shards/new.parquet", "index/new.parquet", "t.xlsx"])
def test_a_studys_own_files_are_safe(folder, cli, name):
    before = {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}
    assert cli("export", folder.path, folder.path / name).code == 2
    assert {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", ["labels.json", "classes.csv", "data.parquet"])
def test_only_an_earlier_export_is_replaced(study, tmp_path, name):
    path = study.export(study.export(tmp_path / name))
    path.write_text("mine")
    with pytest.raises(ConceptLensError, match="did not write it"):
        study.export(path)
    assert path.read_text() == "mine"


def test_an_export_that_became_the_label_file_is_safe(study, tmp_path):
    path = study.export(tmp_path / "suspects.json")
    study.folder.data = replace(study.folder.data, source=str(path))
    (tmp_path / "link.json").symlink_to(path)
    with pytest.raises(ConceptLensError, match="inputs"):
        study.export(tmp_path / "link.json")
