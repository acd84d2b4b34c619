"""What the report's file holds."""

import base64
import json
import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from report.studies import scattered

from conceptlens.data import image_file
from conceptlens.outputs import PAGE, Output
from conceptlens.report import pictures, selection, study
from conceptlens.report.framing import window
from conceptlens.report.privacy import file_name, without_folders


def written(folder, results):
    html = study.write_report(results, Output(folder.path / "other.html", PAGE)).read_text(encoding="utf-8")
    text, _, rest = html.partition('<script id="data" type="application/json">')
    return text, json.loads(rest.partition("</script>")[0])


def decoded(address):
    return np.asarray(Image.open(BytesIO(base64.b64decode(address.split(",")[1]))))


def test_names_stand_beside_their_crops_or_the_report_says_why_not(planted_study):
    folder, results = planted_study
    text, _ = written(folder, replace(results, names_missing="The encoder could not be loaded."))
    group = text[text.index("<h4>car: parked</h4>") : text.index("<h4>car: part 2</h4>")]
    assert list(map(int, re.findall(r'data-row="(\d+)"', group))) == results.best.sub_concepts[0].name.crops
    assert "small: 1%" in group
    assert "no reliable name" in text
    assert "car: 2 kinds" in text
    assert "The encoder could not be loaded." in text


def test_no_folder_of_this_machine_is_named(planted_study):
    folder, results = planted_study
    notes = [f"1 × image not found: {folder.root / 'a.png'}", "Not in `/opt/secret/words.txt`."]
    text, data = written(folder, replace(results, notes=notes))
    assert "image not found: a.png" in text
    assert "<code>words.txt</code>" in text
    assert folder.path.parent.name not in text + json.dumps(data)


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("/home/ann/net.py:build", "net.py:build"),
        ("hf:/data/My Models/detr", "hf:detr"),
        (r"not found: C:\Users\Ann Lee\a.jpg, \\server\share\b.jpg", "not found: a.jpg, b.jpg"),
        ("in /srv/it's, odd/set/a.png", "in a.png"),
        ("hf:facebook/detr-resnet-50 and/or train/a.jpg at https://example.org/a/b", None),
    ],
)
def test_paths_lose_their_folders(text, private):
    assert without_folders(text, [Path("/srv/it's, odd/set")]) == (private or text)


def test_only_absolute_image_names_are_cut():
    assert list(map(file_name, ["/a/b.jpg", r"D:\a\b.jpg", "a/b.jpg"])) == ["b.jpg", "b.jpg", "a/b.jpg"]


def test_missing_and_changed_images_are_named_and_never_shown(tmp_path):
    folder, results = scattered(tmp_path, ["cat", "dog"] * 3)
    folder.image_path(0).unlink()
    Image.new("RGB", (128, 96)).save(folder.image_path(1))
    text, data = written(folder, results)
    assert "1 × image missing: 000000.png" in text
    assert "1 × image changed since the fit: 000001.png" in text
    assert {each["row"] for each in data["pictures"] if data["scenes"][each["scene"]] is None} == {0, 1}


def test_an_image_is_decoded_once_and_a_small_object_gets_a_close_up(tmp_path, monkeypatch):
    boxes = [(0, 0, 128, 90), (100, 60, 120, 80)]
    folder, results = scattered(tmp_path, ["large", "small"], images=[0, 0], boxes=boxes)
    calls, read_image = [], image_file.read_image
    monkeypatch.setattr(image_file, "read_image", lambda *given: calls.append(given) or read_image(*given))
    monkeypatch.setattr(pictures, "SCENE_SIDES", (64, 64))
    monkeypatch.setattr(pictures, "CLOSE_UP_SIDE", 48)
    made = pictures.make_pictures(folder, results, [0, 1], 10**6)
    assert len(calls) == 1
    assert made.samples[0]["closeUp"] == ""
    assert made.samples[1]["window"] == (80, 46, 128, 94)
    original = np.asarray(Image.open(folder.image_path(1)))[46:94, 80:128]
    assert np.abs(decoded(made.samples[1]["closeUp"]).astype(int) - original).mean() < 6


def test_a_window_is_a_square_in_the_image_that_holds_the_main_object():
    rng = np.random.default_rng(0)
    for _ in range(300):
        size = rng.integers(4, 900, 2)
        start, main_start, main_end, end = (
            np.sort(rng.integers(0, size, (4, 2)), axis=0) + np.c_[[0, 0, 1, 1]]
        )
        first, last = np.reshape(window([*start, *end], [*main_start, *main_end], tuple(size)), (2, 2))
        assert (first >= 0).all() and (last <= size).all() and np.ptp(last - first) == 0
        if (main_end - main_start).max() <= size.min():
            assert (first <= main_start).all() and (last >= main_end).all()
    assert window([0, 0, 600, 400], [500, 300, 540, 340], (640, 480)) == (457, 257, 545, 345)


def test_a_large_study_is_sampled_in_favour_of_its_findings_and_says_so(planted_study, monkeypatch):
    folder, results = planted_study
    monkeypatch.setattr(selection, "MAP_POINTS", 40)
    monkeypatch.setattr(study, "picture_budget", lambda folder: 25_000)
    text, data = written(folder, results)
    pictured = {each["row"] for each in data["pictures"]}
    assert {row for finding in results.findings for row in finding.rows[:6]} <= pictured
    assert sum(map(len, data["scenes"])) < 25_000
    assert len(data["layers"][0]["map"]["rows"]) <= 40
    assert "seeded sample of 40 of the 180 samples" in text
    assert f"pictures of {len(pictured)} of the 180 samples" in text
    named = " ".join(re.findall(r'data-rows?="([\d ]+)"', text)).split()
    assert set(map(int, named)) <= set(data["samples"]["row"])
