"""The report in Chromium. The fixture fails a test on any console error, dialog or request."""

import csv

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from playwright.sync_api import expect
from report.studies import DOLLARS, EACH, FORMULA, LINK, SCRIPT, scattered

from conceptlens.api.notebook import Page
from conceptlens.data import masks
from conceptlens.outputs import PAGE, Output
from conceptlens.report.study import write_report

VIEWS = ["Confusions", "Sub-concepts", "Labels", "Outliers", "Map", "Tree", "Concepts", "Layers", "About"]
expect.set_options(timeout=30_000)


@pytest.fixture
def page(open_page, planted_report):  # noqa: F811
    return open_page(planted_report)


def visit(page, view):
    link = page.locator("nav").get_by_text(view, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def on_screen(page, chart, x, y):
    """Where a chart draws the point (x, y)."""
    return page.locator(chart).evaluate(
        """(node, [x, y]) => {
            const box = node.getBoundingClientRect(), { xaxis, yaxis } = node._fullLayout;
            return [box.left + xaxis._offset + xaxis.l2p(x), box.top + yaxis._offset + yaxis.l2p(y)];
        }""",
        [float(x), float(y)],
    )


def press(page, place):
    page.mouse.move(*place)
    page.wait_for_timeout(100)  # Plotly clicks on what it last saw hovered, and looks every 50 ms
    page.mouse.click(*place)


def drawer_rows(page):
    expect(page.locator("#drawer .tile").first).to_be_visible()
    return page.locator("#drawer .tile").evaluate_all("tiles => tiles.map(tile => Number(tile.dataset.row))")


def downloaded(page):
    with page.expect_download() as download:
        page.locator("#drawer").get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pixel(page, canvas, x, y):
    expect(page.locator(canvas)).to_have_attribute("data-painted", "")
    script = "(c, [x, y]) => [...c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data]"
    return page.locator(canvas).evaluate(script, [x, y])


def test_each_finding_leads_to_its_evidence(page, planted_study):
    findings = planted_study[1].findings
    expect(page.locator(".finding")).to_have_count(len(findings))
    evidence = {
        "weak spot": (".target", "against 12% of the others"),
        "confusion": (".target", f"{SCRIPT} and {LINK}"),
        "suspect labels": ("#question", f"{FORMULA} → car"),
        "labelled twice": ("#verdict", f"annotations {6 * EACH - 1} and 2"),
        "sub-concepts": (".target", "car: parked"),
        "best layer": ("#layer-table", "<b>late</b> best"),
    }
    assert [finding.kind for finding in findings] == list(evidence)
    for number, (selector, text) in enumerate(evidence.values()):
        page.get_by_text("See the evidence").nth(number).click()
        expect(page.locator(selector).first).to_contain_text(text)
        expect(page.locator(selector).first).to_be_in_viewport()
        page.go_back()


def test_the_map_previews_lassoes_and_downloads(page, planted_study):
    folder, results = planted_study
    visit(page, "Map")
    rows = np.arange(1, EACH)
    points = results.best.coordinates[rows]

    page.mouse.move(*on_screen(page, "#map", *points[3]))
    expect(page.locator("#preview b")).to_have_text(FORMULA)
    assert pixel(page, "#preview canvas", 0.5, 0.5)[3] == 255

    (left, bottom), (right, top) = (on_screen(page, "#map", *end) for end in (points.min(0), points.max(0)))
    page.mouse.move(left - 6, top - 6)
    page.mouse.down()
    for corner in [(right + 6, top - 6), (right + 6, bottom + 6), (left - 6, bottom + 6)]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    assert sorted(drawer_rows(page)) == rows.tolist()

    lines = downloaded(page)
    assert {line["annotation_ids"] for line in lines} == {f"[{row + 1}]" for row in rows}
    assert {line["concept"] for line in lines} == {f"'{FORMULA}"}
    assert {line["image"] for line in lines} == set(folder.samples["image"][rows])

    press(page, on_screen(page, "#map", *points[3]))
    expect(page.locator("#drawer h2")).to_have_text(FORMULA)


def test_a_sample_shows_its_mask_projection_and_neighbours(page, planted_study):
    results = planted_study[1]
    page.locator(".finding .tile[data-row='0']").first.click()
    assert drawer_rows(page) == results.best.neighbours[0, :8].tolist()

    # The box of row 0 spans x from 20 to 60 of 128, and y from 10 to 50 of 96.
    red, green, blue, _ = pixel(page, "#mask", 19.7 / 128, 30 / 96)
    assert min(red, green) > 190 > 130 > blue
    inside, outside = pixel(page, "#projection", 40 / 128, 30 / 96), pixel(page, "#projection", 0.9, 0.9)
    assert inside[0] > inside[2] and outside[0] < 130

    visit(page, "Outliers")
    page.locator(".outliers:visible .tile[data-row='0']").click()
    page.locator("#layer").select_option(label="early")
    assert drawer_rows(page) == results.layers["early"].neighbours[0, :8].tolist()
    page.locator("#neighbours .tile").first.click()
    page.locator("#back").click()
    expect(page.locator("#drawer h2")).to_have_text(FORMULA)
    page.keyboard.press("Escape")
    expect(page.locator("#drawer")).to_be_hidden()

    rng = np.random.default_rng(0)
    mask = np.repeat(rng.random((300, 40)) < 0.3, rng.integers(1, 30, 40), axis=1)
    mask[:, 50:200] = True
    script = "text => import('paint.js').then(paint => paint.runLengths(text))"
    runs = page.evaluate(script, masks.encode(mask)["counts"].decode())
    assert np.array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.ravel("F"))


def test_a_cell_opens_its_pairs_and_a_branch_its_members(page, planted_study):
    results = planted_study[1]
    visit(page, "Confusions")
    ticks = page.locator("#matrix .ytick text").all_text_contents()
    line, column = (
        next(i for i, tick in enumerate(ticks) if tick[:9] == name[:9]) for name in (SCRIPT, LINK)
    )
    press(page, on_screen(page, "#matrix", column, line))
    pairs = results.best.confused_pairs.query("concept == @SCRIPT and other == @LINK")
    assert drawer_rows(page) == pairs[["row", "other_row"]].to_numpy().ravel().tolist()

    visit(page, "Tree")
    tree = results.best.dendrogram
    press(page, on_screen(page, "#tree", 0, 0))
    assert sorted(drawer_rows(page)) == np.flatnonzero(tree.clusters == 0).tolist()
    root = page.locator("#tree .scatterlayer .point").last.bounding_box()
    press(page, (root["x"] + root["width"] / 2, root["y"] + root["height"] / 2))
    expect(page.locator("#selected")).to_have_text(f"{len(tree.rows)} samples")


def test_the_filter_the_layer_switch_and_sorting(page, planted_study):
    results = planted_study[1]
    visit(page, "Outliers")
    page.locator("#filter summary").click()
    page.locator("#filter [type=search]").fill("CAR")
    page.locator("#filter label:visible").click()
    for number, layer in enumerate(results.layers.values()):
        page.locator("#layer").select_option(str(number))
        expect(page.locator(".outliers h3:visible")).to_have_text(["car"])
        worst = layer.outliers.query("concept == 'car'")["row"].iloc[0]
        expect(page.locator(".outliers .tile:visible").first).to_have_attribute("data-row", str(worst))

    visit(page, "Map")
    expect(page.locator("#map-count")).to_have_text(f"{2 * EACH} samples")
    page.locator("#map-ellipses").select_option("concept")
    expect(page.locator("#map .shapelayer path")).to_have_count(
        len(results.best.ellipses.query("concept == 'car'"))
    )
    page.locator("#map-colour").select_option("group")
    expect(page.locator("#legend span")).to_have_text(["car: parked", "car: part 2"])
    for colour in ("area", "iou", "context"):
        page.locator("#map-colour").select_option(colour)
        expect(page.locator("#map .colorbar")).to_have_count(1)

    page.get_by_label("Show all concepts").click()
    visit(page, "Concepts")
    page.get_by_role("button", name="Overlap", exact=True).click()
    worst = results.best.concepts.sort_values("overlap")["concept"].iloc[-1]
    expect(page.locator("tbody th:visible").first).to_have_text(worst)
    expect(page.locator(".sort:visible", has_text="Context score")).to_be_visible()


def test_it_works_inside_a_notebook(open_page, planted_report, tmp_path):  # noqa: F811
    notebook = tmp_path / "notebook.html"
    notebook.write_text('<meta charset="utf-8">' + Page(planted_report)._repr_html_(), encoding="utf-8")
    frame = open_page(notebook).frame_locator("iframe")
    frame.get_by_text("See the evidence").first.click()
    expect(frame.locator(".target").first).to_contain_text("Misses 61%")
    frame.get_by_role("link", name="Labels", exact=True).click()
    frame.get_by_role("button", name="Accept").click()
    expect(frame.locator("#progress")).to_contain_text("1 accepted")


def test_hostile_names_stay_text(page):
    expect(page.locator(".finding em").get_by_text(DOLLARS, exact=True)).to_be_visible()
    for view in VIEWS:
        visit(page, view)
    assert page.locator("img, a[href='x'], svg a").count() == 0
    assert page.locator("script").count() == 5
    for chart, name in [
        ("#map", DOLLARS),
        ("#matrix", LINK[:17]),
        ("#tree", SCRIPT),
        ("#curves", "<b>late</b>"),
    ]:
        assert name in page.locator(chart).text_content()


@pytest.mark.parametrize(
    ("concepts", "status", "said"),
    [
        (["cat"], None, "With one concept"),
        (["cat", "dog", "dog", "eel"], None, "cannot be computed below two usable samples"),
        (["cat", "dog"] * 4, ["not finite"] * 8, "8 of 8 fits failed"),
    ],
)
def test_a_tiny_study_says_what_is_missing(open_page, tmp_path, concepts, status, said):  # noqa: F811
    _, results = scattered(tmp_path / "study", concepts, status=status)
    page = open_page(write_report(results, Output(tmp_path / "report.html", PAGE)))
    expect(page.locator(".notes")).to_contain_text(said)
    for view in VIEWS:
        visit(page, view)
        assert not {"nan", "NaN", "undefined", "null", "NaN%"} & set(
            page.locator("main").inner_text().split()
        )
    visit(page, "Concepts")
    page.locator("[data-concept]").first.click()
    page.locator("#drawer .tile").first.click()
    expect(page.locator("#projection")).to_have_attribute("data-painted", "")
