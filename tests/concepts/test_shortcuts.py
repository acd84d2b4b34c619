"""The search for shortcuts and their repair, on small models that are known to take one."""

import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import shortcut_models as models
import torch
from browser import browser, open_page  # noqa: F401
from safetensors.torch import load_file, save_file

import conceptlens as cl
from conceptlens.concepts.shortcuts import edits, evidence, proof, repair, search
from conceptlens.concepts.shortcuts.last_layer import Linear, refit
from conceptlens.concepts.shortcuts.presence import peak_box
from conceptlens.naming.vocabulary import Words

MODEL = f"{models.__file__}:classifier"
SEARCH = {"layer": "1", "names": False}
FORMS = ["patch", "colour", "surroundings"]


@dataclass
class Case:
    study: cl.Study
    model: torch.nn.Module
    truth: set[str]
    weights: Path


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    @cache
    def make(shortcut):
        folder = tmp_path_factory.mktemp("shortcuts")
        model, truth = models.planted(folder / "images", shortcut)
        save_file(model.state_dict(), weights := folder / "weights.safetensors")
        study = cl.fit(
            MODEL, folder / "images", folder / "study", weights=weights, layers=["2"], **models.OPTIONS
        )
        return Case(study, model, truth, weights)

    return make


@pytest.fixture
def one_experiment(monkeypatch):
    monkeypatch.setattr(proof, "FEWEST_EDITS", 0)


def copy_of(study, tmp_path):
    copy = cl.open_study(shutil.copytree(study.path, tmp_path / "study"))
    copy.relocate(study.folder.root.resolve())
    return copy


@pytest.mark.parametrize(
    ("form", "name"),
    [("patch", "a yellow patch"), ("colour", "darkness"), ("surroundings", "green surroundings")],
)
def test_the_planted_shortcut_is_confirmed_with_its_images(case, form, name):
    planted = case(form)
    found, *others = planted.study.shortcut_search(**SEARCH).confirmed
    assert not [(each.concept, each.name) for each in others]
    assert (found.concept, found.form, found.name) == ("dots", form, name)
    assert found.inserted.before == 0 and found.effect > 0.4
    # Not simply the class: four of its images lack the shortcut, and one of another class has it.
    assert len(planted.truth ^ set(found.images)) <= 1


def test_a_clean_model_has_no_confirmed_shortcut(case):
    clean = case(None)
    assert min(models.accuracy(clean.model, label, None) for label in range(3)) > 0.9
    assert not clean.study.shortcut_search(**SEARCH).confirmed


@pytest.mark.parametrize("form", FORMS)
def test_repaired_weights_do_without_the_shortcut(case, form, tmp_path):
    planted, model = case(form), models.classifier().eval()
    result = planted.study.repair(planted.study.shortcuts(**SEARCH)["id"][0], tmp_path / "new.safetensors")
    model.load_state_dict(new := load_file(result.path))
    before, after = (
        min(models.accuracy(each, label, has) for label in range(3) for has in (form, None))
        for each in (planted.model, model)
    )
    assert after > before + 0.3 and result.after.worst_group > result.before.worst_group
    assert {key for key, old in load_file(planted.weights).items() if not old.equal(new[key])} == {
        "5.weight",
        "5.bias",
    }


def test_a_repair_that_makes_things_worse_is_refused(case, tmp_path, monkeypatch):
    study = case("patch").study
    monkeypatch.setattr(repair, "refit", lambda start, *_: Linear(-start.weight, start.bias))
    with pytest.raises(cl.ConceptLensError, match=r"nothing is written\. Accuracy goes from"):
        study.repair(study.shortcuts(**SEARCH)["id"][0], tmp_path / "new.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("one_experiment")
def test_the_commands_and_the_report(case, cli, tmp_path, monkeypatch, open_page):  # noqa: F811
    planted = case("patch")
    study, out = copy_of(planted.study, tmp_path).path, tmp_path / "new.safetensors"
    (study / "shortcuts.json").unlink(missing_ok=True)
    assert "Run `conceptlens shortcuts" in cli("repair", study, "--shortcut", "x", "-o", out).err
    assert 'id="search-shortcuts"' in cl.open_study(study).report(names=False).read_text("utf-8")

    first, *_ = found = cli("shortcuts", study, "--layer", "1", "--no-names", "--json").json
    assert {"id", "concept", "name", "effect", "confirmed", "images"} <= set(first) and first["confirmed"]
    page = open_page(study / "report.html")
    assert not page.locator("#search-shortcuts").count()
    finding = page.locator(".finding", has_text="A yellow patch turns")
    assert finding.locator("img").count() == 6
    finding.get_by_text("See the evidence").click()
    page.locator("#confirmed-shortcuts summary").click()
    assert set(page.locator(".image-names").inner_text().split()) == set(first["images"])

    monkeypatch.setattr(search, "gather", None)  # the study answers without the model
    assert cli("shortcuts", study, "--layer", "1", "--no-names", "--no-report", "--json").json == found
    scores = cli("repair", study, "--shortcut", first["id"], "-o", out, "--json").json
    assert scores["after"]["others_with"] > scores["before"]["others_with"]
    for id, path, message in [
        ("nothing", out, "shortcut"),
        (first["id"], tmp_path / "new.pt", "must end in .safetensors"),
        (first["id"], planted.weights, "among the command's inputs"),
    ]:
        outcome = cli("repair", study, "--shortcut", id, "-o", path)
        assert outcome.code == 2 and message in outcome.err


def test_a_search_is_forgotten_when_the_labels_change(case, tmp_path):
    planted = case("colour")
    planted.study.shortcuts(**SEARCH)
    study = copy_of(planted.study, tmp_path)
    assert "shortcut" in study.findings()["kind"].tolist()
    study.folder.regions.loc[0, "concept"] = "rows"
    assert study.results(names=False).shortcuts is None


@pytest.mark.usefixtures("one_experiment")
def test_a_search_of_a_sample_names_the_patch_and_lists_all_images(case, tmp_path, monkeypatch):
    planted = case("patch")
    study = copy_of(planted.study, tmp_path)
    (study.path / "shortcuts.json").unlink(missing_ok=True)
    monkeypatch.setattr(evidence, "MOST_IMAGES", 75)
    monkeypatch.setattr(search, "as_encoder", lambda encoder, device: encoder)
    encoder = ColourEncoder("label")
    found = study.shortcut_search(layer="1", encoder=encoder, vocabulary=encoder.all)
    assert found.confirmed[0].name == "a yellow patch that looks like “label”"
    assert len(planted.truth ^ set(found.confirmed[0].images)) <= 1 and "75 of the 120" in found.notes[0]


class ColourEncoder:
    """Its word for a crop with yellow in it is `yellow_word`."""

    def __init__(self, yellow_word):
        self.yellow_word = self.name = yellow_word
        self.all = ["dots", "label", "wall", *map(str, range(30))]

    def words(self, words):
        return Words(list(words), np.eye(len(self.all))[[self.all.index(each) for each in words]])

    def crops(self, crops):
        yellow = [(np.asarray(crop.read()) == models.YELLOW).all(2).mean() > 0.1 for crop in crops]
        own = self.words([self.yellow_word if each else "wall" for each in yellow]).embeddings
        return own + 0.01 * self.words(self.all[2:]).embeddings.sum(0)


@pytest.mark.usefixtures("one_experiment")
def test_a_patch_in_which_the_encoder_sees_the_class_is_no_shortcut(case, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "as_encoder", lambda encoder, device: encoder)
    encoder, study = ColourEncoder("dots"), copy_of(case("patch").study, tmp_path)
    found = study.shortcut_search(layer="1", encoder=encoder, vocabulary=encoder.all)
    assert not found.confirmed and "sees the class" in found.shortcuts[0].doubt


def test_a_segmenter_that_needs_a_companion_gets_training_images(tmp_path):
    (tmp_path / "data").mkdir()
    labels, truth = models.harbours(tmp_path / "data")
    classes = ["background", "boat", "car"]
    study = cl.fit(
        models.Segmenter(), labels, tmp_path / "study", layers=["colours"], classes=classes, **models.OPTIONS
    )
    found = study.shortcut_search(layer="colours", names=False)
    buoy = next(each for each in found.confirmed if each.concept == "boat")
    assert (buoy.form, set(buoy.images), buoy.erased.edited) == ("patch", truth, 0)
    boat, car = found.off_object
    assert boat.concept == "boat" and boat.evidence > car.evidence + 0.1
    with pytest.raises(cl.ConceptLensError, match="Only a classifier"):
        study.repair(buoy.id, tmp_path / "new.safetensors")
    assert study.repair(buoy.id, tmp_path / "extra").images == 60
    written = json.loads((tmp_path / "extra" / "instances.json").read_text())
    names = {each["id"]: each["file_name"] for each in written["images"]}
    pairs = {(each["category_id"], names[each["image_id"]].split("-")[-1]) for each in written["annotations"]}
    assert pairs == {(1, "without.png"), (2, "with.png")}


def test_a_colour_map_recovers_a_tint_and_undoes_it():
    image = torch.randint(40, 200, (3, 40, 40), generator=torch.Generator().manual_seed(0)).byte()
    tinted = (0.7 * image + 0.3 * torch.tensor([200, 40, 220])[:, None, None]).round().byte()
    change = edits.ColourMap.between(*(each.flatten(1).T.float() for each in (image, tinted)))
    assert (change(image).int() - tinted).abs().max() <= 2
    assert (change.inverse()(tinted).int() - image).abs().max() <= 2


def test_erasing_fills_only_the_region_and_from_around_it():
    image, region = (
        torch.full((3, 30, 70), 80, dtype=torch.uint8),
        edits.box_region((0.6, 0.2, 0.9, 0.7), (30, 70)),
    )
    assert edits.erased(image.masked_fill(region, 255), region).equal(image)


def test_a_box_lies_around_the_highest_peak_only():
    scores = torch.zeros(10, 20)
    scores[2, 15], scores[8, 2] = 1, 0.9
    assert peak_box(scores) == pytest.approx((0.705, 0.155, 0.845, 0.345), abs=0.03)


def test_refitting_moves_only_the_classes_among_the_labels():
    features = torch.randn(80, 4, generator=torch.Generator().manual_seed(0)) + 3
    labels, same = 2 * (features[:, 0] > 3).long(), (torch.ones(80), torch.arange(80))
    fitted = refit(
        Linear(torch.zeros(3, 4), torch.zeros(3)), features, labels, *same, has_bias=True, stay=0.01
    )
    assert (fitted.logits(features).argmax(1) == labels).float().mean() > 0.9 and not fitted.weight[1].any()
    single = refit(
        Linear(torch.zeros(1, 4), torch.zeros(1)), features, labels // 2, *same, has_bias=True, stay=0.01
    )
    assert (single.logits(features).argmax(1) == labels // 2).float().mean() > 0.9
