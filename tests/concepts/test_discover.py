import json
import shutil

import colours
import numpy as np
import pytest
import torch
from browser import browser, open_page  # noqa: F401
from colours import OPTIONS, classifier, write_images
from PIL import Image
from synthetic import synthetic_study

from conceptlens.api.discover import cavs, discover
from conceptlens.api.discovered import open_discovery
from conceptlens.concepts.discovery import run as discovery
from conceptlens.errors import ConceptLensError

QUICK = {
    "layer": "patches",
    "counts": [4],
    "thresholds": [0.18],
    "closeness": [1],
    "separation": [0.2],
    "steps": 20,
}
MODEL = [f"{colours.__file__}:classifier", "--size", "32x32", "--mean", "0.5,0.5,0.5", "--std", "0.5,0.5,0.5"]
HOSTILE = "<img src=x onerror=alert(1)>"


def run(folder, out, model=None, **options):
    return discover(model or classifier(), folder, out, **QUICK | OPTIONS | {"names": False} | options)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def found(photos, tmp_path_factory):
    return run(photos, tmp_path_factory.mktemp("found"))


def test_each_class_rests_on_crops_of_its_colour(found):
    assert found.completeness == pytest.approx(1)
    for name, colour in colours.COLOURS.items():
        strongest = found.concepts(name).iloc[0]
        assert strongest["present"]
        crop = found.record.descriptions[strongest["concept"]]["crops"][0]
        assert Image.open(crop["image"]).crop(crop["box"]).getpixel((4, 4)) == colour


def test_classes_and_concepts_add_up(found):
    by_class = [
        found.concepts(name).sort_values("concept")["shap"].to_numpy() for name in found.classes()["name"]
    ]
    assert np.sum(by_class, axis=0) == pytest.approx(found.concepts()["shap"].to_numpy())
    assert np.sum(by_class, axis=1) == pytest.approx(found.classes()["completeness"].to_numpy())
    assert found.classes()["completeness"].sum() == pytest.approx(found.completeness)


def test_the_command_writes_plain_files_and_one_json_document(cli, photos, tmp_path):
    options = ["--layer", "mix", "--counts", "4", "--steps", "12", "--no-names", "-o", tmp_path / "out"]
    result = cli("discover", MODEL[0], photos, *MODEL[1:], *options, "--json").json
    vectors = np.load(result["vectors"], allow_pickle=False)
    assert vectors.shape == (len(result["concepts"]), 6)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert [trial["chosen"] for trial in result["trials"]].count(True) == 1
    assert {each["name"]: each["logit"] for each in result["classes"]} == {"blue": 0, "green": 1, "red": 2}
    assert open_discovery(tmp_path / "out").completeness == result["completeness"]
    again = cli("discover", MODEL[0], photos, *MODEL[1:], *options)
    assert "already holds" in again.err and "random directions" in again.out


def test_the_front_of_the_network_does_not_run_in_training(photos, tmp_path):
    def images_seen(steps):
        model, seen = classifier(), []
        model.patches[0].register_forward_hook(lambda _, given, __: seen.append(len(given[0])))
        run(photos, tmp_path / str(steps), model, layer="mix", steps=steps)
        assert model.training and all(each.requires_grad and each.grad is None for each in model.parameters())
        return sum(seen)

    assert images_seen(4) == images_seen(12)


def test_unlabelled_images_take_the_models_predictions(photos, found, tmp_path):
    (tmp_path / "flat").mkdir()
    for path in photos.glob("*/*"):  # the numbering stays, as groups of images depend on it
        shutil.copy(path, tmp_path / "flat" / f"{path.parent.name}-{path.name}")
    flat = run(tmp_path / "flat", tmp_path / "out", classes=list(colours.COLOURS))
    assert not flat.record.labelled
    assert np.array_equal(flat.vectors, found.vectors)
    assert flat.classes().equals(found.classes())


def test_folders_in_another_order_are_refused_until_classes_are_given(tmp_path):
    photos = write_images(tmp_path / "photos", names=["sky", "grass", "rose"])
    with pytest.raises(ConceptLensError, match="order does not fit"):
        run(photos, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert run(photos, tmp_path / "out", classes=["sky", "grass", "rose"]).record.scores.model_accuracy == 1


def test_whatever_is_left_out_is_counted(tmp_path):
    photos = write_images(tmp_path / "photos", each=10)
    (photos / "red" / "cut.png").write_bytes(b"\x89PNG")
    shutil.copy(photos / "red" / "0.png", photos / "red" / "copy.png")
    shutil.copy(photos / "red" / "1.png", photos / "loose.png")
    record = run(photos, tmp_path / "all", steps=1).record
    assert sum(record.images.values()) == 30
    assert all(name in " ".join(record.notes) for name in ("cut.png", "copy.png", "loose.png"))
    assert "7 × left out" in run(photos, tmp_path / "some", steps=1, max_images=25).record.notes[1]


def test_a_folder_with_anything_else_is_never_written_to(photos, tmp_path):
    synthetic_study(tmp_path / "study", np.eye(4, dtype=np.float32), ["a", "a", "b", "b"])
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "vectors.npy").write_text("mine")
    (tmp_path / "file").write_text("mine")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    for name in ("study", "own", "file"):
        with pytest.raises(ConceptLensError, match="something other"):
            run(photos, tmp_path / name, overwrite=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_old_concepts_are_kept_only_for_the_same_input_and_replaced_only_on_request(
    photos, found, tmp_path, monkeypatch
):
    out, retrained = shutil.copytree(found.path, tmp_path / "out"), classifier()
    with torch.no_grad():
        retrained.patches[0].weight.mul_(2)
    for change in ({"model": retrained}, {"layer": "mix"}, {"seed": 1}, {"unlabelled": True}):
        with pytest.raises(ConceptLensError, match="`overwrite="):
            run(photos, out, **change)
    with monkeypatch.context() as patch:
        patch.delattr(discovery, "discover")
        assert np.array_equal(run(photos, out).vectors, found.vectors)
    assert run(photos, out, layer="mix", overwrite=True).record.layer.name == "mix"


def test_damaged_results_are_refused_and_then_made_again(photos, found, tmp_path):
    out = shutil.copytree(found.path, tmp_path / "out")
    np.save(out / "vectors.npy", -found.vectors)
    with pytest.raises(ConceptLensError, match="damaged"):
        open_discovery(out)
    assert np.array_equal(run(photos, out).vectors, found.vectors)
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(ConceptLensError, match="Upgrade"):
        open_discovery(out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--layer", "patchez"], "patches"),
        (["--layer", "mix", "--counts", "0"], "--counts"),
        (["--layer", "mix", "--steps", "0"], "--steps"),
        (["--layer", "mix", "--probe", "nowhere"], "not a folder"),
        (["--layer", "mix", "--classes", "nowhere.txt"], "nowhere.txt"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(cli, photos, tmp_path, arguments, message):
    outcome = cli("discover", MODEL[0], photos, *MODEL[1:], "-o", tmp_path / "out", *arguments)
    assert outcome.code == 2 and message in outcome.err
    assert not (tmp_path / "out").exists()


def test_without_an_encoder_the_report_says_why_names_are_missing(photos, found, tmp_path):
    out, probe = (
        shutil.copytree(found.path, tmp_path / "out"),
        write_images(tmp_path / "probe", each=5, seed=1),
    )
    (tmp_path / "empty").mkdir()
    named = run(photos, out, names=True, encoder=str(tmp_path / "empty"), probe=probe)
    assert "The concepts have no names" in named.report.read_text()
    assert all(
        crop["image"].startswith(str(probe)) for each in named.record.descriptions for crop in each["crops"]
    )


def test_the_report_shows_every_class_with_its_name_as_text(tmp_path, open_page):  # noqa: F811
    names = [HOSTILE, "green", "red"]
    report = run(write_images(tmp_path / "photos", names=names), tmp_path / "out").report
    assert str(tmp_path) not in report.read_text()
    page = open_page(report)
    assert sorted(page.locator(".class h3").all_inner_texts()) == names
    crop = page.locator(".class .strip span").first
    assert crop.evaluate("crop => getComputedStyle(crop).backgroundImage").startswith('url("data:image/webp')
    page.fill("#filter", "RED")
    assert page.locator(".class:visible h3").all_inner_texts() == ["red"]
    page.locator(".description a", has_text="green").first.click()
    assert page.locator(".class:target:visible h3").inner_text() == "green"


def test_class_cavs_point_at_their_colours(cli, photos, tmp_path):
    rows = cli(
        "cavs", MODEL[0], photos, *MODEL[1:], "--layer", "mix", "-o", tmp_path / "cavs.npy", "--json"
    ).json
    assert [(row["concept"], row["images"], row["auroc"]) for row in rows] == [
        (name, 24, 1) for name in colours.COLOURS
    ]
    assert np.load(tmp_path / "cavs.npy")[:, :3].argmax(1).tolist() == [2, 1, 0]


def test_a_single_concept_needs_negatives(photos):
    options = {"layer": "mix", **OPTIONS}
    with pytest.raises(ConceptLensError, match="`negatives="):
        cavs(classifier(), photos / "red", **options)
    red = cavs(classifier(), photos / "red", negatives=photos / "blue", **options)
    assert red.names == ["red"] and red.vectors[0, 0] > 0 > red.vectors[0, 2]
    assert cavs(classifier(), photos, negatives=photos / "blue", **options).names == ["green", "red"]


def test_a_dictionary_is_offered_beside_the_papers_method(cli, photos, tmp_path, open_page):  # noqa: F811
    options = ["--layer", "mix", "--method", "dictionary", "--counts", "4", "--no-names", "-o", tmp_path]
    assert "4 concepts in mix" in cli("discover", MODEL[0], photos, *MODEL[1:], *options).out
    found = open_discovery(tmp_path)
    assert found.record.explained > 0.95
    for logit, colour in enumerate(colours.COLOURS.values()):
        strongest = found.concepts(f"class {logit}")["concept"][0]
        crop = found.summary()["concepts"][strongest]["crops"][0]
        assert Image.open(crop["image"]).crop(crop["box"]).getpixel((4, 4)) == colour
    assert open_page(found.report).locator(".class").count() == 3
    assert found.concept_vectors.directions.shape == (4, 6)
    assert "paper's method" in cli("discover", MODEL[0], photos, *MODEL[1:], *options, "--steps", "3").err


def test_a_dictionary_needs_no_head(photos, tmp_path):
    model = torch.nn.Sequential(classifier().patches)
    model.forward = lambda x: {"last_hidden_state": model[0](x)}
    found = discover(model, photos, tmp_path, layer="0", method="dictionary", names=False, **OPTIONS)
    assert found.classes().empty and found.record.explained > 0.95


def test_where_all_classes_are_small_the_page_shows_them_as_rough(tmp_path):
    page = run(write_images(tmp_path / "photos", each=9), tmp_path / "out").report.read_text("utf-8")
    assert page.count(">rough<") == 3
    assert "best explained" not in page and "test image" not in page
