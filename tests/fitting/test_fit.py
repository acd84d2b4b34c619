import json
import random

import literal
import numpy as np
import pytest
import tiny
import torch
from PIL import Image

import conceptlens as cl
from conceptlens.data import masks
from conceptlens.loce.fitting import fitter, plan
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.models import devices
from conceptlens.models.network import Network


def grids_of(study, rows, layer=4):
    images = [
        Image.open(study.folder.image_path(row)).resize((104, 96), Image.Resampling.BILINEAR) for row in rows
    ]
    pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
    return tiny.network()[: layer + 1]((pixels - 0.5) / 0.25).detach()


@pytest.mark.parametrize("recipe", ["mean", "ridge"])
def test_stored_vectors_equal_the_formula_on_the_models_own_output(labels, tmp_path, recipe):
    clean = tiny.fit(labels, tmp_path / "study", recipe=recipe, stretch=True)
    folder = clean.folder
    statistics = literal.whitening(grids_of(clean, folder.samples.drop_duplicates("image").index))
    for row in (0, 41, 89):
        grid, fits = grids_of(clean, [row]), folder.fits("4")
        expected = getattr(literal, recipe)(grid, masks.decode(folder.mask(row)), *statistics)
        assert np.allclose(fits.vectors[row], expected, atol=1e-3)
        projection = np.einsum("c,chw->hw", fits.filters[row], grid[0].numpy()) + fits.bias[row]
        assert np.allclose(folder.projections("4", [row])[0], projection, atol=0.01)


def test_a_fit_beats_its_other_mask_control(clean):
    fits = clean.folder.fits("4")
    assert fits.ok.all() and np.isfinite(fits.control_iou).all()
    assert fits.iou.mean() > fits.control_iou.mean() + 0.1


@pytest.mark.parametrize("recipe", ["mean", "ridge", "paper"])
def test_vectors_depend_on_neither_batch_size_nor_file_order(labels, tmp_path, monkeypatch, recipe):
    def shuffle(content):
        for part in content.values():
            random.Random(0).shuffle(part)

    first = tiny.fit(labels, tmp_path / "a", recipe=recipe, layers="4")
    monkeypatch.setattr(devices, "batch_size", lambda *_: 1)
    monkeypatch.setattr(fitter, "CHUNK_SAMPLES", 2)
    second = tiny.fit(
        tiny.copy(labels, tmp_path / "shuffled", shuffle), tmp_path / "b", recipe=recipe, layers="4"
    )
    tiny.assert_same(first, second, 1e-2 if recipe == "paper" else 1e-5)


def test_each_image_passes_through_the_model_once(labels, tmp_path, monkeypatch):
    passed, grids = [], Network.grids
    monkeypatch.setattr(Network, "grids", lambda self, x, layers: passed.extend(x) or grids(self, x, layers))
    tiny.fit(labels, tmp_path / "study")
    assert len(passed) == 30


def test_a_concept_filter_changes_no_vector(labels, clean, tmp_path):
    apples = tiny.fit(labels, tmp_path / "study", concepts=["apple"])
    assert np.allclose(
        apples.vectors("4"), clean.vectors("4")[clean.samples["concept"] == "apple"], atol=1e-5
    )
    with pytest.raises(cl.ConceptLensError, match=r"'aple'.*apple"):
        tiny.fit(labels, tmp_path / "study", concepts=["aple"])


def test_only_an_edited_label_is_refitted(labels, tmp_path, fitted):
    def relabel(content):
        content["categories"].append({"id": 99, "name": "pear"})
        content["annotations"][0]["category_id"] = 99
        for annotation in content["annotations"]:
            annotation["id"] += 1000

    before = tiny.fit(tiny.copy(labels, tmp_path / "data"), tmp_path / "study")
    fitted.clear()
    after = tiny.fit(tiny.copy(labels, tmp_path / "data", relabel), tmp_path / "study")
    assert fitted == [("scene-001.jpg", "pear")]
    assert len(after.samples) == len(before.samples)
    assert sorted(ids[0] for ids in after.samples["annotation_ids"]) == list(range(1001, 1091))


def test_added_and_changed_images_are_followed_with_the_same_statistics(labels, tmp_path, fitted):
    def first_twenty(content):
        content["images"] = content["images"][:20]
        content["annotations"] = [each for each in content["annotations"] if each["image_id"] <= 20]

    tiny.fit(tiny.copy(labels, tmp_path / "data", first_twenty), tmp_path / "study")
    whitening = Statistics.read(tmp_path / "study").tensors["whitening/4"]
    grown, changed = tiny.copy(labels, tmp_path / "data"), tmp_path / "data/images/scene-002.jpg"
    Image.open(changed).convert("L").save(changed)
    fitted.clear()
    assert len(tiny.fit(grown, tmp_path / "study").samples) == 90
    assert {image for image, _ in fitted} == {f"scene-{number:03}.jpg" for number in (2, *range(21, 31))}
    assert Statistics.read(tmp_path / "study").tensors["whitening/4"].equal(whitening)


@pytest.mark.parametrize("recipe", ["ridge", "paper"])
def test_unusable_images_and_masks_are_skipped_and_named(labels, tmp_path, recipe):
    def spoil(content):
        content["annotations"][6]["segmentation"] = [[-1, -1, 999, -1, 999, 999, -1, 999]]

    spoilt = tiny.copy(labels, tmp_path / "data", spoil)
    cut = tmp_path / "data/images/scene-001.jpg"
    cut.write_bytes(cut.read_bytes()[:3000])
    (tmp_path / "data/images/scene-002.jpg").unlink()
    for _ in range(2):
        study = tiny.fit(spoilt, tmp_path / "study", recipe=recipe, per_image=True, layers="4")
        assert len(study.samples) == 90 - 3 - 3 - 1
        assert all(f"scene-00{number}.jpg" in " ".join(study.folder.data.notes) for number in (1, 2, 3))


def test_no_decodable_image_is_an_error_that_leaves_the_folder_usable(labels, tmp_path):
    spoilt = tiny.copy(labels, tmp_path / "data")
    for image in (tmp_path / "data/images").iterdir():
        image.write_bytes(image.read_bytes()[:3000])
    with pytest.raises(cl.ConceptLensError, match=r"No sample can be fitted.\n.*30 × .*cut short"):
        tiny.fit(spoilt, tmp_path / "study")
    assert tiny.fit(labels, tmp_path / "study", layers="2").layers == ["2"]


def test_the_control_takes_a_seeded_subsample(labels, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "CONTROLS", 12)
    assert np.isfinite(tiny.fit(labels, tmp_path / "study").folder.fits("2").control_iou).sum() == 12


def test_a_module_and_images_in_memory_give_the_same_vectors(labels, clean, tmp_path):
    folder = clean.folder
    pairs = [
        (
            Image.open(folder.image_path(rows[0])),
            {folder.samples["concept"][r]: masks.decode(folder.mask(r)) for r in rows},
        )
        for rows in folder.samples.groupby("image").indices.values()
    ]
    tiny.fit(pairs, tmp_path / "study", tiny.network())
    moved = cl.open_study((tmp_path / "study").rename(tmp_path / "moved"))
    assert (moved.vectors("4") @ clean.vectors("4").T).max(1).min() > 0.9999
    assert moved.folder.image_path(0).is_file()


def test_the_command_prints_one_json_document(labels, tmp_path, cli):
    result = cli("fit", tiny.MODEL, labels, "-o", tmp_path / "study", *tiny.ARGUMENTS, "--json").json
    assert (result["samples"], result["layers"]) == (90, ["2", "4"])
    assert json.loads((tmp_path / "study/manifest.json").read_text())["format"] == 2
