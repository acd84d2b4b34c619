from dataclasses import replace

import numpy as np
import pytest
from made_up_slices import made_up_weak_spots

from conceptlens.analysis.results import Name


def kinds(study):
    return study.findings()["kind"].tolist()


def test_what_was_planted_is_found_and_nothing_else(planted):
    expected = ["confusion", "suspect labels", "labelled twice", "sub-concepts", "best layer", "worse layer"]
    assert kinds(planted) == expected
    confusion, suspects, twice, split, best, worse = planted.results().findings
    assert sorted(confusion.concepts) == ["car", "truck"]
    assert sorted(suspects.rows) == [100, 130]
    assert sorted(twice.rows) == [0, 40]
    assert split.text == "In `early`, `dog` splits into 2 sub-concepts."
    assert (best.layer, worse.layer) == ("early", "late")


def test_weak_spots_lead_and_names_are_used(planted):
    spots = made_up_weak_spots(
        planted.folder, np.flatnonzero(planted.folder.samples["concept"] == "dog"), "far"
    )
    parts = [
        replace(each, name=Name(text))
        for each, text in zip(planted.results().best.sub_concepts, ["near", "far"], strict=True)
    ]
    layers = {**planted.results().layers, "early": replace(planted.results().best, sub_concepts=parts)}
    results = replace(planted.results(), layers=layers, weak_spots=spots)
    texts = [finding.text for finding in results.findings]
    assert texts[0].startswith("The model misses 61% of one kind of `dog` object (“far”), against 12% of")
    assert "look alike" in texts[1]
    assert "In `early`, `dog` splits into 2 sub-concepts: “near” and “far”." in texts


@pytest.mark.parametrize("seed", range(4))
def test_no_false_findings(make, seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(8), [80, 40, 30, 20, 15, 12, 3, 1])
    noise = rng.standard_normal((2, len(labels), 32)) / np.arange(1, 33) ** 0.3
    assert kinds(make({"a": noise[0], "b": noise[1]}, labels)) == ["no structure"]
    apart = 4 * np.eye(32)[labels + 20] + noise
    assert kinds(make({"a": apart[0], "b": apart[1]}, labels)) == ["best layer"]


def test_too_few_samples_give_no_finding(make):
    vectors = 9 * np.eye(8)[[0, 0, 0, 0, 0, 1, 1, 1, 1]] + np.random.default_rng(0).standard_normal((9, 8))
    assert kinds(make(vectors, list("ababaccca"))) == []


@pytest.mark.parametrize(("box", "likely"), [((20, 20, 30, 30), []), ((70, 20, 80, 30), [1])])
def test_a_passenger_who_looks_like_the_bus_is_no_wrong_label(make, box, likely):
    vectors = np.random.default_rng(0).standard_normal((60, 16)) + 9 * np.eye(16)[np.repeat([0, 1], 30)]
    concepts, boxes = ["bus"] * 30 + ["person"] * 30, [(0, 0, 60, 60)] * 60
    concepts[1], boxes[1] = "person", box
    table = make(vectors, concepts, images=[0, *range(59)], boxes=boxes).suspects(names=False)
    assert table["row"][0] == 1
    assert table["row"][table["likely"]].tolist() == likely


@pytest.mark.parametrize(
    ("centres", "sizes", "expected"),
    [([0, 0, 0, 9], [50] * 4, ["01", "02", "12"]), ([0, 2, 9], [80, 80, 2], ["01"])],
)
def test_confusion_among_few_concepts(make, centres, sizes, expected):
    labels = np.repeat(range(len(sizes)), sizes)
    vectors = np.random.default_rng(0).standard_normal((len(labels), 8))
    vectors[:, :2] += np.column_stack([np.array(centres)[labels], np.full(len(labels), 6)])
    found = make(vectors, labels).findings().query("kind == 'confusion'")
    assert sorted("".join(sorted(pair)) for pair in found["concepts"]) == expected


def test_a_concept_that_was_not_learned(make):
    labels = np.repeat(range(6), 30)
    vectors = np.random.default_rng(0).standard_normal((180, 16)) + 8 * np.eye(16)[labels]
    labels[::10] = 6
    found = make(vectors, labels).findings().set_index("kind")
    assert found.loc["weak concepts", "concepts"] == ["6"]


@pytest.mark.parametrize(
    ("concepts", "status", "expected", "said"),
    [
        ("a", "ok", [], "below two usable samples: `a`"),
        ("a" * 30, "ok", [], "With one concept"),
        ("abcc", "ok", [], "below two usable samples: `a` and `b`"),
        ("ab" * 15, "no overlap", ["failed fits"], "30 of 30 fits failed (no overlap: 30)"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_study_that_allows_little_says_so(make, concepts, status, expected, said):
    vectors = np.random.default_rng(0).standard_normal((len(concepts), 8))
    study = make(vectors, list(concepts), status=[status] * len(concepts))
    assert kinds(study) == expected
    assert said in " ".join(study.results().notes)
    for by in ("layer", "concept", "supercategory", "pair", "k"):
        assert "distance" in study.metrics(by)
    assert len(study.outliers()) == (
        max(map(concepts.count, concepts)) if status == "ok" and concepts != "a" else 0
    )
    assert not study.suspects()["likely"].any()
    assert study.sub_concepts().empty
    assert len(study.gloces()) == len(study.sgloces()) == (len(set(concepts)) if status == "ok" else 0)
    assert study.report(names=False).is_file()
