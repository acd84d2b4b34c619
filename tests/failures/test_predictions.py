import json
from dataclasses import replace

import numpy as np
import pytest
from detectors import planted_study, results, saved

from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.failures.classes import concept_by_name
from conceptlens.failures.predictions import outcomes
from conceptlens.store.folder import StudyFolder

MISSED = np.arange(60) % 7 == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return planted_study(tmp_path_factory.mktemp("planted"), images=10)[0]


@pytest.fixture
def run(folder, tmp_path):
    def run(change, **options):
        entries = [entry | change(entry) for entry in results(folder, MISSED)]
        return outcomes(folder, saved(tmp_path / "r.json", entries), **options)

    return run


def as_mask(entry):
    x, y, width, height = entry["bbox"]
    rle = masks.from_box([x, y, x + width, y + height], (96, 128))
    return {"bbox": [], "segmentation": {"size": [96, 128], "counts": rle["counts"].decode()}}


NAMES = [None, "Bus", "CAR", "dog ", "person"]
SPELLINGS = {
    "plain": lambda entry: {},
    "ids as text": lambda entry: {name: str(entry[name]) for name in ("image_id", "category_id")},
    "ids as floats": lambda entry: {name: float(entry[name]) for name in ("image_id", "category_id")},
    "file names": lambda entry: {"image_id": f"{entry['image_id']:06}.png"},
    "stems": lambda entry: {"image_id": f"{entry['image_id']:06}"},
    "names for ids": lambda entry: {"category_id": NAMES[entry["category_id"]]},
    "names beside other ids": lambda entry: {"category_id": 1, "category_name": NAMES[entry["category_id"]]},
    "classes from 0": lambda entry: {"category_id": entry["category_id"] - 1},
    "scores in percent": lambda entry: {"score": 90},
    "masks": as_mask,
}


@pytest.mark.parametrize("change", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_misses(run, change):
    objects = run(change).objects
    assert objects["missed"].tolist() == MISSED.tolist()
    assert objects["row"].tolist() == list(range(60)) and objects["taken_for"].isna().all()


@pytest.mark.parametrize("ids", [[0, 1, 2, 3], [2, 5, 17, 90]])
def test_classes_counted_from_1_are_recognised(folder, tmp_path, ids):
    file, renumbered = saved(tmp_path / "r.json", results(folder, MISSED)), StudyFolder(folder.path)
    names = [name for _, name in folder.data.categories]
    renumbered.data = replace(folder.data, categories=list(zip(ids, names, strict=True)))
    found = outcomes(renumbered, file)
    assert found.objects["missed"].tolist() == MISSED.tolist()
    assert any("from 1" in note for note in found.notes)


def test_a_detector_that_calls_everything_a_car_is_just_poor(run):
    objects = run(lambda entry: {"category_id": 2}).objects[~MISSED]
    assert (objects["missed"] == (objects["concept"] != "car")).all()
    assert set(objects["taken_for"].dropna()) == {"car"}


def corners(entry):
    x, y, width, height = entry["bbox"]
    return {"bbox": [x, y, x + width, y + height]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (corners, "corners"),
        (lambda entry: {"bbox": [2.5 * value for value in entry["bbox"]]}, "Hardly any box"),
        (lambda entry: {"bbox": [value / 128 for value in entry["bbox"]]}, "pixels"),
        (lambda entry: {"image_id": entry["image_id"] + 1000}, "for an image of the study"),
        (lambda entry: {"category_id": 5 - entry["category_id"]}, "numbered differently"),
        (lambda entry: {"category_id": 77}, "No class"),
        (lambda entry: {"score": None}, "Entry 1 has no usable `score`"),
        (lambda entry: {"score": float("nan")} if entry["image_id"] else {}, "Entry 6 has no usable `score`"),
        (lambda entry: {"bbox": [1, 2, 3]}, "`bbox`"),
        (lambda entry: {"bbox": "box"}, "`bbox`"),
        (lambda entry: {"bbox": None, "segmentation": {"size": [9, 9], "counts": "5"}}, "`bbox`"),
        (lambda entry: {"image_id": [1]}, "`image_id`"),
        (lambda entry: {"category_id": 1.5}, "whole number"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(run, change, message):
    with pytest.raises(ConceptLensError, match=message):
        run(change)


@pytest.mark.parametrize("text", ["", "[]", "[1]", '{"annotations": []}', "[{}]", "[" * 100_000])
def test_other_files_are_refused(folder, tmp_path, text):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ConceptLensError, match="Cannot read the predictions"):
        outcomes(folder, tmp_path / "r.json")


def test_what_is_left_out_or_assumed_is_noted(folder, tmp_path):
    entries = [entry for entry in results(folder) if entry["image_id"] != 3]
    entries += [entries[0] | {"image_id": 99}, entries[0] | {"category_id": 40}]
    (tmp_path / "r.json").write_text(json.dumps(entries), "utf-8-sig")
    notes = " ".join(outcomes(folder, tmp_path / "r.json").notes)
    assert "90.0% of 60" in notes and "1 image, whose objects count as missed: `000003.png`" in notes
    assert "1 prediction for images outside" in notes and "`category 40`" in notes


def test_a_stated_box_that_contradicts_its_mask_gives_way(folder, tmp_path):
    other = StudyFolder(folder.path)
    other.regions = folder.regions.assign(
        box=[box + np.array([0, 0, 90, 0]) for box in folder.regions["box"]]
    )
    found = outcomes(other, saved(tmp_path / "r.json", results(folder, MISSED)))
    assert found.objects["missed"].tolist() == MISSED.tolist()
    assert any("For 60 annotations" in note for note in found.notes)


def test_min_score(run):
    found = run(lambda entry: {"score": 0.2 if entry["category_id"] == 1 else 0.9}, min_score=0.5)
    assert found.objects["missed"].tolist() == (MISSED | (found.objects["concept"] == "bus")).tolist()


def test_names_match_across_spellings_but_never_by_a_guess(folder):
    other = StudyFolder(folder.path)
    other.regions = folder.regions.head(4).assign(concept=["traffic light", "couch", "Cup", "cup"])
    found = map(concept_by_name(other), ["Traffic_Light", "sofa", "Cup", "CUP", "light"])
    assert list(found) == ["traffic light", "couch", "Cup", "CUP", "light"]
