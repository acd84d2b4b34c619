"""Weak spots of a study, from its predictions to findings, pages and downloads."""

import csv
import json
import shutil

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from detectors import planted_study, results, saved
from synthetic import synthetic_study

from conceptlens.api.study import Study
from conceptlens.errors import ConceptLensError


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, group = planted_study(tmp_path_factory.mktemp("planted"))
    return Study(folder.path), group == 1


def findings(study, predictions, kind):
    return [each for each in study.results(predictions=predictions).findings if each.kind == kind]


def test_a_planted_failure_is_found_and_measured_on_other_images(planted):
    study, inside = planted
    missed = np.random.default_rng(0).random(len(inside)) < np.where(inside, 0.8, 0.1)
    predictions = results(study.folder, missed)
    (spot,) = study.weak_spots(predictions).itertuples()
    assert (spot.concept, spot.failure) == ("car", "misses")
    assert inside[spot.rows].mean() > 0.9 and len(spot.rows) > 0.8 * inside.sum()
    assert missed[spot.rows[: spot.errors]].all()
    members = study.slice_members(spot.id, predictions=predictions)
    held_out = members[members["held_out"]]
    assert 0.3 < len(held_out) / len(members) < 0.7
    assert (spot.rate, spot.held_out) == (held_out["failed"].mean(), len(held_out))
    assert spot.expected == pytest.approx(0.1, abs=0.08)
    (finding,) = findings(study, predictions, "weak spot")
    assert finding.text.startswith(f"The model misses {spot.rate:.0%} of") and finding.concepts == ["car"]
    assert "taken for" not in finding.detail


def test_only_a_usual_confusion_is_named(planted):
    study, inside = planted
    concepts, first = study.folder.regions["concept"], np.arange(len(inside)) == inside.argmax()
    always = results(study.folder, called=np.where(inside, "bus", concepts))
    assert study.weak_spots(always)["confused_with"].tolist() == ["bus"]
    once = results(study.folder, inside & ~first, np.where(first, "bus", concepts))
    assert study.weak_spots(once)["confused_with"].isna().tolist() == [True]


def test_small_objects_are_said_once_and_make_no_slice(planted):
    study, _ = planted
    areas = study.folder.regions["area"].to_numpy()
    missed = np.random.default_rng(0).random(len(areas)) < np.where(areas < 0.03, 0.7, 0.1)
    found = study.results(predictions=results(study.folder, missed))
    assert found.weak_spots.spots == ()
    (finding,) = (each for each in found.findings if each.kind == "small objects")
    assert f"misses {missed[areas < 0.03].mean():.0%} of the objects that cover under 3%" in finding.text


def test_misses_that_strike_whole_images_at_random_give_no_weak_spot(planted):
    study, _ = planted
    for seed in range(4):
        missed = (np.random.default_rng(seed).random(120) < 0.3).repeat(6)
        assert study.weak_spots(results(study.folder, missed)).empty


def test_false_detections_in_one_place_are_a_slice(planted, open_page, tmp_path):  # noqa: F811
    study, _ = planted
    ghosts = [
        {"image_id": image, "category_id": "dog", "bbox": [40, 86, 40, 10], "score": 0.9}
        for image in range(50)
    ]
    predictions = results(study.folder) + ghosts
    (spot,) = study.weak_spots(predictions).itertuples()
    assert (spot.failure, spot.concept, spot.errors, spot.rows) == ("false detections", "dog", 50, [])
    copy = Study(shutil.copytree(study.path, tmp_path / "study"))
    page = open_page(copy.report(names=False, predictions=predictions))
    assert page.locator(".finding", has_text="The model is wrong in").locator("img").count() == 6


def test_company_names_a_slice_and_the_list_keeps_text_as_text(tmp_path):
    rng, companion = np.random.default_rng(0), "=1+1"
    images = np.concatenate([np.arange(200), np.arange(0, 200, 4)])
    concepts = ["+car"] * 200 + [companion] * 50
    boxes = np.array([[5, 5, 40, 40]] * 200 + [[70, 50, 100, 90]] * 50)
    folder = synthetic_study(
        tmp_path / "s", rng.normal(size=(250, 8)), concepts, images=images, boxes=boxes, pictures=1
    )
    regions = folder.regions
    predictions = results(
        folder, ((regions["image_id"] % 4 == 0) & (regions["concept"] == "+car")).to_numpy()
    )
    study = Study(folder.path)
    assert study.weak_spots(predictions)["title"].tolist() == ["+car objects in images with =1+1"]
    study.slice_members(1, out=tmp_path / "list.csv", predictions=predictions)
    with (tmp_path / "list.csv").open(encoding="utf-8-sig") as file:
        assert [line["concept"] for line in csv.DictReader(file)] == ["'+car"] * 50


def test_without_enough_errors_or_groups_nothing_is_sought(planted, tmp_path):
    small = Study(planted_study(tmp_path / "study", images=8)[0].path)
    for study, missed in ((planted[0], np.arange(720) < 5), (small, np.arange(48) % 2 == 0)):
        predictions = results(study.folder, missed)
        assert study.weak_spots(predictions).empty
        assert any(
            note.startswith("No slices of misses") for note in study.results(predictions=predictions).notes
        )
        with pytest.raises(ConceptLensError, match="no weak spot"):
            study.slice_members(1, predictions=predictions)


def test_the_command_and_the_report_give_the_same_list_and_query(planted, cli, tmp_path, open_page):  # noqa: F811
    study, inside = planted
    path = shutil.copytree(study.path, tmp_path / "study")
    file = saved(tmp_path / "r.json", results(study.folder, inside))
    outcome = cli("report", path, "--no-names", "--predictions", file)
    assert "misses 100% of" in outcome.out, outcome.err
    (spot,) = cli("weak-spots", path, "--json").json
    assert set(spot["ids"]) <= set(study.folder.ids(np.flatnonzero(inside)))
    page = open_page(path / "report.html")
    page.get_by_role("link", name="Weak spots").first.click()
    for label, name in (("Download the list", "list.csv"), ("Download as a query", "query.json")):
        assert cli("weak-spots", path, "--slice", spot["id"], "-o", tmp_path / name).code == 0
        with page.expect_download() as download:
            page.get_by_text(label).click()
        assert download.value.path().read_bytes() == (tmp_path / name).read_bytes()
    assert set(json.loads((tmp_path / "query.json").read_text())["samples"]) == set(spot["ids"])
    assert "no slice's query" in cli("similar", path, tmp_path, "--slice", file).err
