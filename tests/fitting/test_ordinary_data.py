"""Under default options, ordinary data gets no finding that the tool itself has made."""

import json

import numpy as np
import pytest
import timm
import tiny
import torch
from null_scenes import LONG, SHORT, false_findings, null_set, random_misses, write_coco
from PIL import Image, ImageEnhance

import conceptlens as cl


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def fit(model, labels, out, **options):
    return cl.fit(model, labels, out, **{"size": (SHORT, LONG), "layers": ["layer2", "layer3"]} | options)


def test_photographs_saved_ten_times(resnet, tmp_path):
    labels = null_set(tmp_path / "data", photographs=30, copies=10)
    study = fit(resnet, labels, tmp_path / "study", layers="layer2")
    assert study.images["group"].nunique() == 30
    assert study.sub_concepts().empty
    for seed in range(2):
        assert not false_findings(study.results(predictions=random_misses(labels, seed)))
    assert any("300 images count as 30 groups" in note for note in study.results().notes)


def test_copies_are_not_each_others_neighbours(resnet, tmp_path):
    labels = null_set(tmp_path / "data", photographs=45, copies=4, random_labels=True)
    study = fit(resnet, labels, tmp_path / "study", layers="layer2")
    (honest,), (flattered,) = (
        each.metrics()["precision"] for each in (study, study.using(exclude_same_image=False))
    )
    assert honest < 0.45 < 0.65 < flattered


def test_equal_objects_do_not_split_by_the_shape_of_their_image(resnet, tmp_path):
    labels = null_set(tmp_path / "data", photographs=90, portraits=0.5)
    assert not false_findings(fit(resnet, labels, tmp_path / "kept").results())
    stretched = fit(resnet, labels, tmp_path / "stretched", stretch=True, recipe="ridge", layers="layer2")
    assert set(stretched.sub_concepts()["cause"]) == {"image shape"}
    assert not false_findings(stretched.results())


def test_random_colours_with_random_labels(resnet, tmp_path):
    study = fit(resnet, null_set(tmp_path / "data", photographs=90, random_labels=True), tmp_path / "study")
    assert study.findings()["kind"].tolist() == ["no structure"]
    assert study.sub_concepts().empty


def test_an_untrained_network_has_learned_little(real_data, tmp_path):
    torch.manual_seed(0)
    content = json.loads((real_data / "coco/instances.json").read_text())
    images = {each["id"] for each in content["images"][:200]}
    part = {
        "images": content["images"][:200],
        "annotations": [a for a in content["annotations"] if a["image_id"] in images],
    }
    (tmp_path / "part.json").write_text(json.dumps(content | part))
    study = fit(
        timm.create_model("resnet18"),
        tmp_path / "part.json",
        tmp_path / "study",
        images=real_data / "coco/images",
    )
    findings = study.findings()
    assert findings[findings["basis"] == "layer"]["kind"].tolist() == ["no structure"]
    assert "learned little" in findings["text"][0]


def test_the_stretches_of_a_drive_are_no_sub_concepts(resnet, real_data, tmp_path):
    study = fit(
        resnet, real_data / "camvid", tmp_path / "study", layers="layer2", concepts=["sky", "road", "tree"]
    )
    assert study.images["group"].nunique() < 60
    assert "sub-concepts" not in study.findings()["kind"].tolist()


def test_copies_across_splits_are_a_finding(real_data, resnet, tmp_path):
    photos = sorted((real_data / "coco/images").iterdir())[:24]
    for number, photo in enumerate(photos):
        picture = Image.open(photo).convert("RGB").resize((128, 96))
        (tmp_path / "data/train" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "data/test" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "data" / ("train" if number < 16 else "test") / "ab"[number % 2] / photo.name)
        if number < 3:
            brighter = ImageEnhance.Brightness(picture).enhance(1.1)
            brighter.save(tmp_path / "data/test" / "ab"[number % 2] / f"other-{photo.stem[::-1]}.jpg")
    study = fit(resnet, tmp_path / "data", tmp_path / "study")
    (finding,) = (each for each in study.results().findings if each.kind == "copies across splits")
    assert finding.text == "3 images of `test` have a copy or near copy in the training split."
    assert (finding.basis, len(finding.evidence.rows)) == ("labels", 3)
    assert len(study.samples) == 27 and study.folder.fits("layer3").ok.all()


def test_group_by_adds_what_the_user_knows_and_the_study_remembers_it(tmp_path):
    labels = tiny.scenes(tmp_path / "data", 24)
    with pytest.raises(cl.ConceptLensError, match="group_by"):
        tiny.fit(labels, tmp_path / "study", group_by="camera")
    tiny.fit(labels, tmp_path / "study", group_by=r"scene-0(\d)")
    assert tiny.fit(labels, tmp_path / "study").images["group"].nunique() == 3
    assert cl.open_study(tmp_path / "study", group_by=r"(\d)\.jpg").images["group"].nunique() == 10


def test_a_tiny_object_stays_in_the_study_and_out_of_a_coarse_layers_figures(tmp_path):
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    objects = [(0, 10 + 40 * square), (1, 70 + 3 * square)]
    pictures = {
        f"{grey}.jpg": (Image.new("RGB", (104, 96), (grey, 0, 0)), objects) for grey in (50, 150, 250)
    }
    study = tiny.fit(write_coco(tmp_path / "data", pictures), tmp_path / "study")
    assert len(study.samples) == 6
    assert study.metrics()["too_small"].tolist() == [0, 3]
    assert set(study.outliers(layer="4")["concept"]) <= {"square"}


def test_a_concept_with_a_comma_can_be_chosen(tmp_path, cli):
    def rename(content):
        content["categories"][0]["name"] = "apple, red or green"

    labels = tiny.copy(tiny.scenes(tmp_path / "plain", 8), tmp_path / "data", rename)
    cli(
        "fit",
        tiny.MODEL,
        labels,
        "-o",
        tmp_path / "study",
        *tiny.ARGUMENTS,
        "--concepts",
        "fish,apple, red or green",
    )
    assert cl.open_study(tmp_path / "study").concepts == ["apple, red or green", "fish"]
