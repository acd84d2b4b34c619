import shutil

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from synthetic import synthetic_study

from conceptlens.api.compare import compare
from conceptlens.errors import ConceptLensError

HOSTILE = "<script>alert(1)</script>"
LABELS = np.arange(160) % 4
CONCEPTS = np.array([HOSTILE, "car", "cat", "dog"])[LABELS]
IOU = np.linspace(0.5, 0.8, 160)


def vectors(seed, noise=0.8, channels=16):
    return 3 * np.eye(channels)[LABELS] + noise * np.random.default_rng(seed).normal(size=(160, channels))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    def make(layers, concepts=CONCEPTS, **options):
        options.setdefault("iou", IOU[: len(concepts)])
        return synthetic_study(tmp_path_factory.mktemp("study"), layers, concepts, pictures=4, **options).path

    return make


@pytest.fixture(scope="module")
def reference(study):
    return study({"early": vectors(0), "deep": vectors(1)})


@pytest.fixture(scope="module")
def damaged(study):
    return study({"early": vectors(0), "deep": vectors(2, noise=4)})


def test_a_study_does_not_differ_from_itself(reference, cli):
    found = cli("compare", reference, reference, "--fail-on-regression", "--json", "--no-page").json
    assert (found["regressed"], found["samples"], found["moved"], found["page"]) == (False, 160, [], None)
    assert len(found["layers"]) == 6 and len(found["concepts"]) == 24
    for line in found["layers"] + found["concepts"]:
        assert (line["change"], line["low"], line["high"], line["verdict"]) == (0, 0, 0, None)


def test_a_damaged_layer_fails_the_check(reference, damaged, cli):
    outcome = cli("compare", reference, damaged, "--fail-on-regression")
    assert outcome.code == 1 and "B is worse than A in `deep`." in outcome.out
    assert (damaged / "compare.html").is_file()
    assert cli("compare", reference, damaged, "--no-page").code == 0
    better = cli("compare", damaged, reference, "--no-page", "--fail-on-regression", "--layers", "early,deep")
    assert better.code == 0 and "No regression. B is better than A in `deep`." in better.out
    found = compare(reference, damaged)
    assert set(found.regressions["layer"]) == set(found.moved["layer"]) == {"deep"}
    assert set(found.regressions["measure"]) == {"precision", "overlap"}


def test_the_figures_equal_plain_formulas_on_the_shared_samples(study):
    a, b = vectors(0, 2), vectors(1, 2, channels=9)[:100]
    status = np.where(np.arange(100) < 8, "no overlap", "ok")
    found = compare(
        study(a), study(b, CONCEPTS[:100], status=status, iou=np.where(status == "ok", IOU[:100], 0))
    )

    def nearest(points):
        unit = points / np.linalg.norm(points, axis=1, keepdims=True)
        return np.argsort(-unit @ unit.T)[:, 1:11] + 8

    near, table = {"a": nearest(a[8:100]), "b": nearest(b[8:])}, found.layers.set_index("measure")
    for side, rows in near.items():
        same = LABELS[rows] == LABELS[8:100, None]
        assert table.loc["precision", side] == pytest.approx(same[:, :5].mean())
        assert table.loc["overlap", side] == pytest.approx(1 - same[:, 0].mean())
    assert table.loc["iou", "change"] == pytest.approx(-IOU[:8].sum() / 100)
    top = found.moved.iloc[0]
    assert [top["neighbours_a"], top["neighbours_b"]] == [
        rows[top["row"] - 8].tolist() for rows in near.values()
    ]
    assert top["replaced"] == max(len(set(x) - set(y)) for x, y in zip(*near.values(), strict=True)) / 10
    assert "60 samples that only A has" in found.notes[1] and "8 fits failed" in found.notes[2]


def test_another_basis_is_no_change(study):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0]
    found = compare(study(vectors(0)), study(vectors(0) @ rotation))
    assert (found.concepts["change"] == 0).all() and found.moved.empty


def test_equally_good_models_pass(study):
    studies = [study(vectors(seed, 1.5)) for seed in range(5)]
    assert not any(compare(studies[0], other).regressed for other in studies[1:])


def test_one_concept_can_fail_the_check(study):
    a, b = study(vectors(0)), study(vectors(0), iou=IOU - 0.06 * (CONCEPTS == "cat"))
    found = compare(a, b)
    assert found.regressions[["concept", "measure"]].to_numpy().tolist() == [["cat", "iou"]]
    assert "for 1 concept (`cat`)" in found.summary
    assert not compare(a, b, tolerance=0.1).regressed


def test_a_layer_whose_fits_all_failed_is_a_regression(study):
    found = compare(
        study(vectors(0)), study(vectors(0) * np.nan, status=["not finite"] * 160, iou=np.zeros(160))
    )
    assert set(found.regressions["measure"]) == {"iou"}
    assert found.report().is_file()


def test_layers_of_other_names_are_paired_from_the_deepest(reference, study, cli):
    other = study({"x": vectors(3), "y": vectors(4), "z": vectors(5)})
    found = compare(reference, other)
    assert found.layers[["layer", "layer_b"]].drop_duplicates().to_numpy().tolist() == [
        ["early", "y"],
        ["deep", "z"],
    ]
    assert "`x` of B" in found.notes[1]
    assert "deep → x" in cli("compare", reference, other, "--layers", "deep=x", "--no-page").out
    assert cli("compare", reference, other, "--layers", "deep").code == 2


def test_other_recipes_are_refused(reference, study, cli):
    outcome = cli("compare", reference, study(vectors(0), recipe="paper"), "--fail-on-regression")
    assert outcome.code == 2 and "recipe ridge against paper" in outcome.err
    assert "A was fitted with --recipe ridge --per-image --stretch" in outcome.err


def test_the_page_never_replaces_another_kind_of_file(reference):
    with pytest.raises(ConceptLensError, match="html"):
        compare(reference, reference).report(reference / "manifest.json")


def test_the_page(reference, damaged, tmp_path, open_page):  # noqa: F811
    moved = shutil.copytree(damaged, tmp_path / "b", ignore=shutil.ignore_patterns("images"))
    path = compare(reference, moved).report(tmp_path / "page.html")
    assert str(tmp_path) not in path.read_text()
    page = open_page(path)
    assert page.inner_text("#summary") == "B is worse than A in deep."
    assert page.locator("#layers .tag.bad").count() == 2
    assert HOSTILE in page.inner_text("#layer-2")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 4 * 11
