"""The review of suspects in Chromium, from the first key to the corrected labels."""

import csv
import json
from dataclasses import replace

import pytest
import tiny
from audit.test_fix import CAR, FAULTY, MOVED, SWAPPED, fitted, labels_of, planted
from browser import browser, open_page  # noqa: F401
from data import exports
from playwright.sync_api import expect
from report.studies import FORMULA, SCRIPT
from reviewing import suspect

from conceptlens.audit.result import Suspects
from conceptlens.outputs import PAGE, Output
from conceptlens.report import review
from conceptlens.report.study import write_report


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "NAMES", ["background", FORMULA, SCRIPT])
    return fitted(exports.coco, tmp_path, FAULTY)


def suspects_of(folder):
    names = {"car": FORMULA, "vélo": SCRIPT, FORMULA: FORMULA, SCRIPT: SCRIPT, None: None}
    found = planted(folder)[:-1]
    missing = suspect(folder, "missing", 1, suggested=FORMULA, box=(32, 14, 38, 20))
    return [
        *(replace(each, concept=names[each.concept], suggested=names[each.suggested]) for each in found),
        missing,
    ]


def reviewed(open_page, study, suspects, name="report.html"):  # noqa: F811
    results = replace(study.results(), label_check=Suspects(tuple(suspects)))
    page = open_page(write_report(results, Output(study.path / name, PAGE)))
    page.get_by_role("link", name="Labels", exact=True).click()
    return page


def keys(page, text):
    for key in text.split():
        page.keyboard.press(key)


def saved(page, act):
    with page.expect_download() as download:
        act()
    return download.value.path()


def test_from_the_keyboard_to_corrected_labels_and_a_refit(open_page, study, tmp_path, cli):  # noqa: F811
    suspects = suspects_of(study.folder)
    page = reviewed(open_page, study, suspects)
    expect(page.locator("#question")).to_have_text(f"{FORMULA} → {SCRIPT}")
    keys(page, "r u a")  # the wrong concept
    keys(page, "b ArrowLeft ArrowDown Shift+ArrowLeft Enter")  # the misplaced box
    keys(page, "r k")  # the box on nothing, and the region with two labels
    expect(page.locator("#question")).to_have_text(f"Keep {SCRIPT}, remove {FORMULA}")
    keys(page, "a r c s c r Enter")  # the shifted image, and the object without a label
    expect(page.locator("#question")).to_have_text(f"Add {SCRIPT}")
    box = page.locator("#stage .adjustable").bounding_box()
    corner = box["x"] + box["width"], box["y"] + box["height"]
    page.mouse.move(*corner)
    page.mouse.down()
    page.mouse.move(corner[0] - box["width"] / 3, corner[1] + box["height"] / 2, steps=2)
    page.mouse.up()
    keys(page, "a")
    page.reload()
    expect(page.locator("#progress")).to_have_text("4 accepted · 2 rejected · this list is done")
    decisions = saved(page, lambda: keys(page, "d"))

    fixed = study.fix(decisions, tmp_path / "fixed")
    first, second = labels_of(fixed)
    assert first == sorted(
        [(SCRIPT, SWAPPED), (FORMULA, (29, 1, 38, 7)), (SCRIPT, (1, 14, 9, 22)), (SCRIPT, CAR)]
    )
    assert second == sorted(
        [(SCRIPT, (3, 10, 13, 22)), (FORMULA, (23, 2, 33, 8)), (SCRIPT, (32, 14, 36, 23))]
    )
    again = tiny.fit(fixed.data, study.path)
    assert len(again.folder.samples) == 7
    assert len(json.loads((study.path / "rejected.json").read_bytes())) == fixed.rejected == 2
    assert cli("fix", again.path, decisions, "-o", tmp_path / "twice").code == 2


def test_a_gallery_filters_downloads_and_a_later_report(open_page, study, monkeypatch):  # noqa: F811
    *suspects, missing = suspects_of(study.folder)
    page = reviewed(open_page, study, [*suspects, missing])
    keys(page, "g ArrowRight r Shift+A")
    expect(page.locator(".suspect.accept")).to_have_count(5)
    decisions = saved(page, lambda: keys(page, "d"))
    keys(page, "Control+z")
    expect(page.locator("#progress")).to_have_text("0 accepted · 1 rejected · 5 to go")

    def listed():
        with saved(page, page.locator("#save-list").click).open(encoding="utf-8-sig", newline="") as file:
            return [
                (line["kind"], line["annotation_ids"], line["concept"], line["suggested"])
                for line in csv.DictReader(file)
            ]

    page.locator("#twice").click()
    assert listed() == [("twice", '["4","0"]', SCRIPT, f"'{FORMULA}")]
    page.locator("#all-kinds").click()
    page.locator("#filter summary").click()
    page.locator("#filter label", has_text=SCRIPT).click()
    page.keyboard.press("Escape")
    assert [line[0] for line in listed()] == ["class", "spurious", "twice", "box"]

    # Later, one proposal has moved, one suggestion has changed, and annotation 1 is another suspect.
    later = [
        suspect(study.folder, "missing", 1, suggested=FORMULA, box=(33, 14, 39, 20)),
        replace(suspects[0], suggested=FORMULA),
        suspect(study.folder, "spurious", 0, MOVED),
        suspects[2],
    ]
    page.evaluate("localStorage.clear()")
    monkeypatch.setattr(review, "MOST", 3)
    page = reviewed(open_page, study, later, "later.html")
    expect(page.locator("#left-out")).to_contain_text("leaves out 1 likely suspect")
    page.locator("#decisions-file").set_input_files(study.path / "manifest.json")
    expect(page.locator("#review-status")).to_contain_text("holds no decisions")
    page.locator("#decisions-file").set_input_files(decisions)
    expect(page.locator("#review-status")).to_contain_text("Loaded 2 decisions. Left out 4")
    added, renamed = json.loads(saved(page, lambda: keys(page, "d")).read_bytes())["decisions"]
    assert (added["new_box"], renamed["new_concept"]) == (list(missing.box), SCRIPT)
