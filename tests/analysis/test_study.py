import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from conceptlens.analysis import space
from conceptlens.api.study import Study
from conceptlens.errors import ConceptLensError


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
def test_tables_follow_the_chosen_distance_and_leave_out_failures(planted, distance):
    study = planted.using(distance=distance, k=3)
    vectors, concepts = study.vectors("early")[:279], study.samples["concept"].to_numpy()[:279]
    d = cdist(vectors, vectors, distance)
    hits = (concepts[np.argsort(d)[:, 1:4]] == concepts[:, None]).mean(1)
    line = study.metrics().iloc[0]
    assert (line["distance"], line["k"], line["failed"], line["rank"]) == (distance, 3, 1, 1)
    assert line["precision_low"] < line["precision"] == pytest.approx(hits.mean())
    assert line["iou"] == pytest.approx(study.folder.fits("early").iou.mean())
    by_concept = study.metrics("concept").set_index("concept")
    assert by_concept.loc["cat", "precision"] == pytest.approx(hits[concepts == "cat"].mean())
    assert by_concept.loc["car", "confused_with"] == "truck"
    vehicles = study.metrics("supercategory").set_index("supercategory").loc["vehicle"]
    assert vehicles["precision"] == pytest.approx(hits[:80].mean())

    outliers = study.outliers("boat")
    assert_allclose(outliers["cumulative_distance"], np.sort(d[160:200, 160:200].sum(1))[::-1], rtol=1e-5)
    assert outliers["row"][0] == study.outliers("boat", method="likelihood")["row"][0] == 170
    assert study.similar("000005.png", "car", top=4)["row"].tolist() == np.argsort(d[5])[1:5].tolist()
    pairs = study.confused_pairs("car", "truck")
    assert len(pairs) / 40 == study.overlap().loc["car", "truck"]
    assert (d[pairs["row"], pairs["other_row"]] < pairs["own_distance"]).all()


def test_centroids(planted):
    vectors = planted.vectors()
    assert_allclose(planted.gloces().means.loc["car"], vectors[:40].mean(0), atol=1e-6)
    rows = planted.sub_concepts("dog")["rows"][1]
    assert_allclose(planted.sgloces().means.loc[("dog", 2)], vectors[rows].mean(0), atol=1e-6)
    mixed = planted.clusters()
    rows = mixed.samples.query("cluster == 0")["row"]
    assert_allclose(planted.sgloces(mixed=True).means.iloc[0], vectors[rows].mean(0), atol=1e-6)
    assert mixed.purity.value == pytest.approx(
        np.average(mixed.table["purity"], weights=mixed.table["samples"])
    )
    assert mixed.purity.low > mixed.purity.control


def test_every_method_finds_concepts_that_are_apart(planted):
    table = planted.agreement(["car", "cat", "bird"])
    assert len(table) == 10
    assert table["adjusted_rand"].min() > 0.95
    assert planted.clusters("dog").count == planted.clusters("dog", method="nmf").count == 2
    assert set(planted.mixtures(["car", "cat"])["concept"].fillna("joint")) == {"car", "cat", "joint"}
    assert len(planted.map(["car", "cat"])) == 79


def test_objects_of_one_image_do_not_vouch_for_each_other(make):
    rng, images = np.random.default_rng(0), np.repeat(range(30), 6)
    study = make(
        rng.standard_normal((30, 16))[images] + 0.05 * rng.random((180, 16)), images % 2, images=images
    )
    assert study.findings()["kind"].tolist() == ["no structure"]
    assert "000000.png" not in set(study.similar("000000.png", "0", annotation=3)["image"])
    included = study.using(exclude_same_image=False)
    assert included.metrics()["precision"][0] == 1
    assert sorted(included.similar("000000.png", "0", annotation=3, top=5)["row"]) == [0, 1, 3, 4, 5]


def test_a_large_study_is_sampled_and_the_rest_assigned(planted, monkeypatch):
    monkeypatch.setattr(space, "SAMPLE", 120)
    results = Study(planted.path).results()
    layer = results.best
    assert len(layer.dendrogram.rows) == 120
    assert any("stratified sample of 120" in note for note in results.notes)
    assert layer.precision == planted.results().best.precision
    assert len(set(layer.dendrogram.clusters[171:200])) == 1
    assert layer.dendrogram.clusters[279] == -1
    boats, cars = layer.coordinates[171:200], layer.coordinates[:40]
    assert cdist(boats, boats).max() < cdist(boats, cars).mean()


def test_the_pass_over_all_pairs_is_shared(planted, monkeypatch):
    expected = planted.outliers()
    monkeypatch.setattr(space, "all_pairs", None)
    assert Study(planted.path).outliers().equals(expected)


def test_a_region_is_labelled_twice_only_if_the_masks_agree(make):
    boxes = [(0, 0, 40, 40), (0, 0, 40, 38), (0, 0, 40, 20), (50, 0, 90, 39), (0, 0, 40, 39), (0, 0, 40, 40)]
    study = make(np.eye(6), list("abcdae"), images=[0, 0, 0, 0, 0, 1], boxes=boxes)
    table = study.labelled_twice()
    found = {
        frozenset(pair) for pair in zip(table["annotation_id"], table["other_annotation_id"], strict=True)
    }
    assert found == {frozenset([1, 2]), frozenset([2, 5])}
    assert_allclose(table["iou"], [38 / 39, 38 / 40])
    assert study.suspects()["kind"].tolist() == ["twice"] * 2


def test_a_file_is_recognised_by_its_content(make, tmp_path):
    study = make(np.eye(3) + 0.1, list("aab"), pictures=3)
    copy = shutil.copy(study.folder.image_path(1), tmp_path / "copy.png")
    assert study.similar(copy, "a").equals(study.similar("000001.png"))
    namesake = tmp_path / "000001.png"
    namesake.write_bytes(copy.read_bytes() + b"\0")
    with pytest.raises(ConceptLensError, match="not in the study"):
        study.similar(namesake, "a")


def test_the_report_is_a_path_that_a_notebook_shows(planted):
    page = planted.report(names=False)
    assert page == planted.path / "report.html"
    assert page._repr_html_().startswith('<iframe srcdoc="&lt;')


def test_reading_a_study_imports_nothing_slow(planted):
    code = (
        "import sys; from conceptlens.api.study import Study; study = Study(sys.argv[1]);"
        "study.findings(); study.similar('000005.png');"
        "print({'torch', 'sklearn', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, planted.path], text=True).strip() == "set()"
