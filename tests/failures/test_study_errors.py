"""A study with predictions from a file: what it remembers, its findings, its command and its report."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from detectors import planted_study, results, saved
from playwright.sync_api import expect
from typer.testing import CliRunner

import conceptlens as cl
from conceptlens.cli import app
from conceptlens.errors import ConceptLensError


def faulty_results(folder):
    """Never finds a dog, calls the first 12 of 30 buses cars, and sees a person in a corner of 15 images."""
    concepts, image = folder.regions["concept"], folder.regions["image_id"]
    entries = results(folder, concepts == "dog", concepts.mask((concepts == "bus") & (image < 12), "car"))
    ghost = {"category_id": 4, "bbox": [122, 90, 5, 5], "score": 0.95}
    return entries + [ghost | {"image_id": number} for number in range(15)]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    place = tmp_path_factory.mktemp("errors")
    folder = planted_study(place / "study", images=30)[0]
    path = saved(place / "results.json", faulty_results(folder))
    return cl.open_study(folder.path).report(predictions=path, names=False)


def test_the_findings_say_what_was_planted(reported):
    findings = [each for each in reported.results.findings if each.kind != "weak spot"]
    texts = [each.text for each in findings if each.basis == "predictions"]
    assert texts[1:] == [
        "The model misses 30 of 30 `dog` objects.",
        "The model takes 12 of 30 `bus` objects for `car`.",
        "Overlooked objects cost the model most: 18.1 points of AP at IoU 0.5.",
        "The model reports 15 objects where the labels have none.",
    ]
    assert "never detects `dog`" in findings[1].detail
    concepts = reported.results.folder.samples["concept"]
    assert concepts[findings[1].rows].tolist() == ["dog"] * 30


def test_the_command_gives_the_remembered_predictions_figures(reported):
    def run(*arguments):
        result = CliRunner().invoke(app, ["errors", str(reported.parent), *arguments], catch_exceptions=False)
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    found = run("--json")
    assert (found["task"], found["metric"]) == ("detection", "AP")
    assert found["value"] == pytest.approx(np.mean([each["value"] for each in found["concepts"]]))
    assert (found["concepts"][0]["concept"], found["concepts"][0]["value"]) == ("dog", 0)
    assert found["confusions"] == [{"concept": "bus", "taken_for": "car", "count": 12, "total": 30}]
    missed = run("--list", "missed", "--json")
    assert len(missed) == 42 and "row" not in missed[0] and missed[0]["id"]
    assert len(run("--list", "false-detections", "--json")) == 27
    assert f"AP {found['value']:.3f} on 30 images" in run() and "(20 of 42;" in run("--list", "missed")


def test_the_report_shows_each_outcome(reported, open_page):  # noqa: F811
    page = open_page(reported)
    expect(page.locator(".answers")).to_contain_text("bus → car")
    page.locator("nav").get_by_text("Errors", exact=True).click()
    tile = page.locator("#taken-for .tile").first
    expect(tile).to_contain_text("taken for car")
    tile.click()
    expect(page.locator("#drawer")).to_contain_text("taken for car (score 0.90, IoU 1.00)")
    expect(page.locator("#prediction[data-painted]")).to_be_visible()

    def downloaded(place):
        with page.expect_download() as download:
            page.locator(place).get_by_text("Download CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    (line,) = downloaded("#drawer")
    assert (line["outcome"], line["taken_for"], line["prediction_score"]) == ("confused", "car", "0.9")
    page.keyboard.press("Escape")
    assert [line["error"] for line in downloaded("#false-detections")] == ["background"] * 15 + ["class"] * 12


def test_a_study_keeps_its_predictions_and_follows_their_file(tmp_path):
    folder = planted_study(tmp_path / "study", images=4)[0]
    study, path = cl.open_study(folder.path), saved(tmp_path / "r.json", results(folder))
    assert study.evaluation(predictions=path).value == 1
    with pytest.raises(ConceptLensError, match=r"not judged.*`predictions=`"):
        study.errors()  # only a report remembers them

    study.report(predictions=path, min_score=0.5, names=False)
    assert cl.open_study(folder.path).evaluation().min_score == 0.5
    saved(path, results(folder, folder.regions["concept"] == "dog"))
    assert study.report(names=False).results.evaluation.value == 0.75
    path.unlink()
    kept = cl.open_study(folder.path).evaluation()
    assert kept.value == 0.75 and "the study's copy" in kept.notes[0]

    as_arrays = [entry | {"bbox": np.array(entry["bbox"])} for entry in results(folder)]
    study.report(predictions=as_arrays, names=False)
    again = cl.open_study(shutil.copytree(folder.path, tmp_path / "moved")).evaluation()
    assert Path(again.source).is_relative_to(tmp_path / "moved")
    assert (again.value, again.min_score) == (1, 0.9)
    study.report(predictions="none", names=False)
    assert cl.open_study(folder.path).results().evaluation is None
