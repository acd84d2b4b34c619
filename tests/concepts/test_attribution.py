"""Attribution, against a model whose every weight is known."""

import json
import shutil

import colours
import numpy as np
import pytest
import torch
from browser import browser, open_page  # noqa: F401
from colours import COLOURS, OPTIONS, classifier, write_images
from PIL import Image
from tiny_models import Forward
from torch import nn

import conceptlens as cl
from conceptlens.concepts.attribution import tcav
from conceptlens.concepts.attribution.contributions import amounts, contributions, regressed, removal
from conceptlens.concepts.attribution.prediction import peak_box
from conceptlens.errors import ConceptLensError

MODEL = f"{colours.__file__}:classifier"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Half of the green images also have a large red patch, which makes them red to the model."""
    folder = write_images(tmp_path_factory.mktemp("photos"), each=60)
    for number in range(30):
        pixels = np.array(Image.open(folder / "green" / f"{number}.png"))
        pixels[:, :24] = np.random.default_rng(number).integers(-25, 25, (32, 24, 3)) + COLOURS["red"]
        Image.fromarray(pixels).save(folder / "green" / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def study(photos, tmp_path_factory):
    return cl.fit(MODEL, photos, tmp_path_factory.mktemp("study"), layers=["mix"], **OPTIONS)


def test_contributions_are_what_a_linear_output_loses_without_the_concept():
    torch.manual_seed(0)
    grids, weights, filters, directions = (
        torch.randn(1, 5, 2, 3),
        torch.randn(1, 5, 2, 3),
        *torch.randn(2, 4, 5),
    )
    maps = amounts(grids, filters, torch.randn(4))
    lost = [-(weights * removal(maps[:, [k]], directions[[k]])).sum() for k in range(4)]
    torch.testing.assert_close(contributions(maps, directions, weights).sum((0, 2, 3)), torch.stack(lost))


def test_a_filter_that_cancels_noise_gets_the_direction_of_its_signal():
    torch.manual_seed(0)
    signal, noise = (torch.rand(4000, 1) < 0.2).float(), torch.randn(4000, 1)
    cells = signal * torch.tensor([1.0, 0]) + noise * torch.tensor([1.0, 1])
    (direction,) = regressed(cells, torch.tensor([[1.0, -1]]))[1]
    assert direction[0] > 1 > 10 * direction[1].abs()


def test_random_concepts_pass_the_test_at_its_level_and_a_real_one_passes():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 30)) * np.geomspace(5, 0.2, 30)
    gradients = rng.normal(size=30) + 0.1 * rng.normal(size=(80, 30))
    random, others = tcav.random_concepts(features, 0), tcav.random_concepts(features, 1)
    assert np.isin(tcav.tcav_scores(gradients, others), (0, 1)).mean() > 0.7  # scores alone cannot tell
    assert 0.02 < (tcav.p_values(gradients, others, random) < 0.05).mean() < 0.08
    assert tcav.p_values(gradients, gradients[:1], random) < 0.001


def test_the_box_of_a_map_is_around_its_highest_hill():
    values = np.zeros((4, 8))
    values[1:3, 4:6], values[0, 0] = 1, 0.9
    assert peak_box(values).tolist() == [0.5, 0.25, 0.75, 0.75]


def test_each_class_rests_on_the_cav_of_its_colour(tmp_path):
    photos = write_images(tmp_path, each=12)
    vectors = cl.cavs(classifier(), photos, layer="patches", **OPTIONS)
    table = cl.attribute(classifier(), photos, vectors=vectors, classes=list(COLOURS))
    best = table.groupby("target").head(1)
    assert best["name"].tolist() == best["target"].tolist() == list(COLOURS)
    assert (best["tcav"] == 1).all() and (best["images"] == 12).all()
    assert set(cl.attribute(classifier(), photos, vectors=vectors, target=2)["images"]) == {36}
    with pytest.raises(ConceptLensError, match="must be `ConceptVectors`"):
        cl.attribute(classifier(), photos, vectors=vectors.filters)


def test_a_studys_centroids_are_attributed(study):
    best = study.attribute(study.gloces()).groupby("target").head(1)
    assert best["name"].tolist() == best["target"].tolist() == ["red", "blue", "green"]


def test_a_prediction_is_explained_by_the_place_of_its_colour(study, cli, tmp_path):
    pixels = np.full((64, 64, 3), 50, np.uint8)
    pixels[:32, 32:], pixels[48:, :16] = COLOURS["red"], COLOURS["blue"]
    Image.fromarray(pixels).save(tmp_path / "new.png")
    options = ["--against", "blue", "--no-names", "--top", "24", "-o", tmp_path / "why.png"]
    found = cli("explain", study.path, tmp_path / "new.png", *options, "--json").json
    first, *_, last = found["concepts"]
    assert (found["target"], first["box"], last["box"]) == ("red", [32, 0, 64, 32], [0, 48, 16, 64])
    assert first["attribution"] > 0 > last["attribution"]
    assert sum(each["attribution"] for each in found["concepts"]) == pytest.approx(found["output"], rel=0.15)
    assert Image.open(tmp_path / "why.png").width > 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "pink"}, "pink"),
        ({"target": 7}, "0 to 2"),
        ({"box": [0, 0, 8, 8]}, "whole image"),
        ({"box": [8, 8, 2]}, "x0,y0,x1,y1"),
        ({"against": "red"}, "another one"),
    ],
)
def test_mistakes_are_named(study, options, message):
    with pytest.raises(ConceptLensError, match=message):
        study.explain("red/3.png", names=False, **options)


def test_a_segmenters_pixels_are_explained_within_a_box(tmp_path):
    model = classifier()
    model.head = nn.Sequential(nn.Conv2d(6, 3, 1, bias=False), nn.Upsample(scale_factor=8))
    model.head[0].weight.data = classifier().head[2].weight.data[:, :, None, None]
    model.class_names = list(COLOURS)
    study = cl.fit(model, write_images(tmp_path / "data", each=5), tmp_path / "s", layers=["mix"], **OPTIONS)
    pixels = np.full((32, 32, 3), 50, np.uint8)
    pixels[:8, :8] = pixels[16:, 16:] = COLOURS["green"]
    found = study.explain(pixels, box=[0, 0, 8, 8], names=False)
    assert (found.target, found.table()["box"][0]) == ("green", [0, 0, 8, 8])


def _detect_quarters(model, images):
    """Each quarter of the image is a detection of the colour that it has most of."""
    boxes = torch.tensor([[x, y, x + 16, y + 16] for y in (0, 16) for x in (0, 16)]).float()
    quarters = nn.functional.avg_pool2d(model.patches(images)[:, :3], 2).flatten(2)
    scores, labels = (10 * quarters - 3).sigmoid().max(1)
    return [{"boxes": boxes, "scores": s, "labels": own} for s, own in zip(scores, labels, strict=True)]


def test_a_detectors_errors_are_explained_on_their_boxes(tmp_path):
    """Every third object that is labelled green is bright red."""
    rng, images, objects = np.random.default_rng(0), [], []
    for number in range(150):
        pixels, (x, y) = (
            rng.integers(20, 100, (32, 32, 3), dtype=np.uint8),
            (16 * rng.integers(2, size=2)).tolist(),
        )
        pixels[y : y + 16, x : x + 16] += np.uint8([0, 150, 0] if number % 3 else [150, 0, 0])
        name = f"{rng.bytes(6).hex()}.png"
        Image.fromarray(pixels).save(tmp_path / name)
        images.append({"id": number, "file_name": name, "height": 32, "width": 32})
        objects.append({"id": number, "image_id": number, "category_id": 1, "bbox": [x, y, 16, 16]})
    categories = [{"id": 0, "name": "red"}, {"id": 1, "name": "green"}]
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    model = Forward(_detect_quarters, patches=classifier().patches)
    model.class_names = ["red", "green", "blue"]
    study = cl.fit(model, labels, tmp_path / "study", layers=["patches"], **OPTIONS)

    found, (x, y, *_) = study.explain(images[0]["file_name"], names=False), objects[0]["bbox"]
    assert (found.target, found.box) == ("red", (x, y, x + 16, y + 16))
    assert found.reasons[0].map[y // 8 : y // 8 + 2, x // 8 : x // 8 + 2].sum() == pytest.approx(
        found.reasons[0].attribution
    )
    assert found.reasons[0].concept in study.explain_weak_spots(names=False)["concept"].tolist()
    with pytest.raises(ConceptLensError, match="detects nothing in that box"):
        study.explain(images[0]["file_name"], box=[14, 14, 18, 18], names=False)


def test_the_drawer_shows_the_concepts_behind_a_weak_spots_errors(study, cli, open_page, tmp_path):  # noqa: F811
    path = shutil.copytree(study.path, tmp_path / "study")
    cl.open_study(path).relocate(study.folder.root)
    outcome = cli("explain", path, "--no-names", "--json")
    assert outcome.json[0]["behind"] > 6, outcome.err
    page = open_page(path / "report.html")
    page.get_by_role("link", name="Weak spots").first.click()
    page.locator("#slices .tile").first.click()
    assert page.locator("#reasons").inner_text() == "Why red rather than green?"
    first = page.locator(".reason").first
    first.locator("canvas[data-painted]").wait_for()
    assert "for red" in first.inner_text() and first.locator("img").count() == 3
