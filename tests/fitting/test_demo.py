"""The whole job with a pretrained model must find what was planted."""

import json

import numpy as np
import pytest

import conceptlens as cl
from conceptlens.data import masks
from conceptlens.data.scenes import draw_scenes


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return cl.demo(tmp_path_factory.mktemp("demo"), names=False)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return draw_scenes(tmp_path_factory.mktemp("truth"))


def test_the_sub_concept_is_found(study, planted):
    green = np.array([ids[0] in planted.green_apples for ids in study.samples["annotation_ids"]])
    assert sorted(green[rows].mean() for rows in study.sub_concepts("apple")["rows"]) == [0, 1]


def test_the_confusable_pair_is_the_only_confusion(study):
    findings = study.findings()
    assert [set(each) for each in findings[findings["kind"] == "confusion"]["concepts"]] == [
        {"crate", "parcel"}
    ]
    assert "crate" in (study.path / "report.html").read_text()


def test_the_wrong_labels_are_the_top_suspects(study, planted):
    top = study.suspects(top=4)
    assert {
        ids[0]: name for ids, name in zip(top["annotation_ids"], top["suggested"], strict=True)
    } == planted.wrong_labels


def test_of_layers_that_are_level_the_one_with_the_best_masks_is_trusted(study):
    layers = study.metrics()
    assert np.ptp(layers["precision"]) < 0.01
    assert layers["rank"].tolist() == layers["iou"].rank(ascending=False).tolist()


def test_segment_finds_what_a_new_scene_holds_and_nothing_else(study, tmp_path, cli):
    new = json.loads(draw_scenes(tmp_path, 4, seed=5).labels.read_text())
    names = {each["id"]: each["name"].replace("parcel", "crate") for each in new["categories"]}
    for image in new["images"]:
        shown = [each for each in new["annotations"] if each["image_id"] == image["id"]]
        truth = {names[each["category_id"]]: masks.decode(each["segmentation"]) for each in shown}
        found = study.segment(tmp_path / "images" / image["file_name"])
        for row in found[found["sub_concept"].isna() & (found["concept"] != "parcel")].itertuples():
            if row.concept in truth:
                assert (row.mask & truth[row.concept]).sum() / (row.mask | truth[row.concept]).sum() > 0.5
            else:
                assert not row.present and not row.mask.any()
    rows = cli(
        "segment", study.path, tmp_path / "images/scene-004.jpg", "-o", tmp_path / "o.png", "--json"
    ).json
    assert [masks.decode(row["mask"]).sum() for row in rows] == [mask.sum() for mask in found["mask"]]
    assert (tmp_path / "o.png").is_file()
