"""Faults planted in drawn scenes, through a real fit."""

import json
import shutil

import numpy as np
import pytest
import timm
from null_scenes import CONCEPTS, backdrop, place, write_coco
from PIL import Image, ImageDraw
from torch import nn

import conceptlens as cl
from conceptlens.audit import boxes as geometry
from conceptlens.audit.result import KINDS

HEIGHT, WIDTH, IMAGES = 128, 192, 50
SPOTS = [(x, y) for x in (36, 96, 156) for y in (34, 94)]
SHIFT = np.array([14, -12])


def scene(rng):
    """Four objects, and the spots that stay free."""
    picture, spots = backdrop(rng, HEIGHT, WIDTH), rng.permutation(SPOTS) + rng.uniform(-9, 9, (6, 2))
    return picture, [place(picture, rng, *spot, False) for spot in spots[:4]], spots[4:]


def box(outline):
    return np.append(outline.min(0), outline.max(0))


@pytest.fixture(scope="module")
def model():
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1, resnet.layer2)


def fit(model, labels, out):
    return cl.fit(model, labels, out, size=(HEIGHT, WIDTH), layers="5", mean=[0.45] * 3, std=[0.225] * 3)


@pytest.fixture(scope="module")
def planted(model, tmp_path_factory):
    """The study, and the true objects of each image. An image is named after its fault."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("planted")
    names = ["class", "missing", "box", "spurious", "twice", "shifted", "stranger"]
    pictures, truth = {}, {}
    for name in [*names, *(rng.bytes(4).hex() for _ in range(IMAGES - len(names)))]:
        picture, objects, free = scene(rng)
        (concept, outline), rest = objects[0], objects[1:]
        stray = [(concept, outline - outline.mean(0) + spot) for spot in free]
        faulty = {
            "class": [((concept + 1) % 3, outline), *rest],
            "missing": rest,
            "box": [(concept, outline + np.array([13, 5])), *rest],
            "spurious": [stray[0], *objects],
            "twice": [*objects, objects[0]],
            "shifted": [(own, points + SHIFT) for own, points in objects],
            "stranger": [*stray, *(((own + 1) % 3, points) for own, points in rest[:1])],
        }
        pictures[f"{name}.jpg"], truth[name] = (picture, faulty.get(name, objects)), objects
    picture, objects, _ = scene(rng)
    pictures["original.jpg"], pictures["copy.jpg"], truth["copy"] = (
        (picture, objects),
        (picture, objects[1:]),
        objects,
    )
    return fit(model, write_coco(folder / "data", pictures), folder / "study"), truth


@pytest.fixture(scope="module")
def found(planted):
    return planted[0].label_check(names=False)


@pytest.mark.parametrize("kind", KINDS)
def test_each_planted_fault_leads_its_kind(planted, found, kind):
    concept, outline = planted[1][kind][0]
    first = next(
        each for each in found.select(kind) if each.image != "stranger.jpg" and each.cause == "object"
    )
    assert first.image == f"{kind}.jpg"
    assert first.score > 0.4
    if first.suggested:
        assert first.suggested == CONCEPTS[concept]
    if kind != "spurious":
        assert geometry.iou(np.array([first.box]), box(outline)[None])[0, 0] > 0.65


def test_a_shifted_image_is_one_suspect(found):
    (suspect,) = (each for each in found.items if each.image == "shifted.jpg")
    assert (suspect.cause, suspect.action, len(suspect.annotation_ids)) == ("shifted image", "shift", 4)
    assert np.abs(suspect.shift + SHIFT).max() < 4


def test_labels_that_fit_nowhere_are_one_suspect(found):
    (suspect,) = (each for each in found.items if each.image == "stranger.jpg")
    assert (suspect.kind, suspect.cause) == ("spurious", "other image")


def test_no_sound_image_is_a_likely_suspect(planted, found):
    faulty = {*KINDS, "shifted", "stranger"}
    assert {each.image.removesuffix(".jpg") for each in found.items if each.likely} <= faulty
    assert len({each.id for each in found.items}) == len(found.items)
    findings = planted[0].findings().set_index("kind")
    assert findings.at["missing labels", "text"] == "1 object in 1 image has no label."
    assert findings.at["missing labels", "basis"] == "labels"


def test_the_command_gives_the_fields_that_scripts_rely_on(cli, planted):
    (line,) = cli("suspects", planted[0].path, "--kind", "missing", "--top", 1, "--no-names", "--json").json
    fields = {"id", "kind", "image", "annotation_ids", "concept", "suggested", "box", "score", "likely"}
    assert fields <= line.keys() - {"row"} == line.keys()
    assert (line["image"], line["annotation_ids"], line["likely"]) == ("missing.jpg", [], True)
    assert "shifted image" in cli("suspects", planted[0].path, "--no-names").out
    outcome = cli("suspects", planted[0].path, "--kind", "mising")
    assert outcome.code == 2
    assert "missing" in outcome.err


def test_predictions_are_evidence(planted):
    study, truth = planted
    content = json.loads((study.path.parent / "data/instances.json").read_text())
    results = [
        {"image_id": image["id"], "category_id": concept + 1, "score": 0.9}
        | {"bbox": [*outline.min(0), *np.ptp(outline, axis=0)]}
        for image in content["images"]
        for concept, outline in truth.get(image["file_name"].removesuffix(".jpg"), [])
    ]
    first = study.label_check(predictions=json.loads(json.dumps(results)), names=False).select("class")[0]
    assert (first.image, first.evidence) == ("class.jpg", ("layers", "predictions"))


def test_a_study_without_cells_gives_the_other_suspects_with_a_note(planted, found, tmp_path):
    shutil.copytree(planted[0].path, tmp_path / "study", ignore=shutil.ignore_patterns("cells"))
    bare = cl.open_study(tmp_path / "study").label_check(names=False)
    assert {each.kind for each in bare.items} == {"class", "twice", "copy"}
    assert found.select("class")[0].id in {each.id for each in bare.select("class", 8)}
    assert "keeps no cells" in bare.notes[0]


def test_a_region_of_a_semantic_mask_is_pointed_at(model, tmp_path):
    rng, painted = np.random.default_rng(1), {}
    for part in ("images", "masks"):
        (tmp_path / "data" / part).mkdir(parents=True)
    (tmp_path / "data/classes.txt").write_text("\n".join(["ground", *CONCEPTS]))
    for number in range(30):
        picture, objects, _ = scene(rng)
        mask = Image.new("L", picture.size)
        for concept, outline in objects:
            if concept == 0 and not painted:
                painted = {"name": f"{number}.png", "box": box(outline)}
                concept = 1
            ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), concept + 1)
        picture.save(tmp_path / f"data/images/{number}.png")
        mask.save(tmp_path / f"data/masks/{number}.png")
    first = fit(model, tmp_path / "data", tmp_path / "study").label_check(names=False).items[0]
    assert (first.image, first.action, first.likely) == (painted["name"], "repaint", True)
    assert (first.concept, first.suggested) == ("disc", "square")
    assert geometry.iou(np.array([first.box]), painted["box"][None])[0, 0] > 0.4
