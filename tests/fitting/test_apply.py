"""The methods that run the model again, and the trial before a run."""

import literal
import numpy as np
import pytest
import tiny
from PIL import Image
from scipy.stats import pearsonr

import conceptlens as cl
from conceptlens.loce.query import embed
from conceptlens.loce.robustness import pearson


def test_a_query_gives_the_vector_that_the_study_holds(clean):
    vector = embed(clean.folder, clean.folder.image_path(7), clean.folder.mask(7), "4")
    assert np.allclose(vector, clean.vectors("4")[7], atol=1e-5)


def test_a_module_must_be_passed_again_and_be_the_same(labels, tmp_path):
    tiny.fit(labels, tmp_path / "study", tiny.network())
    study, small = cl.open_study(tmp_path / "study"), {"images": 2, "gaussian": [0]}
    with pytest.raises(cl.ConceptLensError, match="model="):
        study.robustness(**small)
    with pytest.raises(cl.ConceptLensError, match="weights"):
        study.robustness(model=tiny.network(1), **small)
    assert study.robustness(model=tiny.network(), **small)["r"].tolist() == pytest.approx([1, 1])


def test_robustness_falls_with_the_noise_and_stays_above_its_control(clean, cli):
    rows = cli("robustness", clean.path, "--gaussian", "0.01,0.2", "--images", 12, "--json").json
    mild, strong = (row for row in rows if row["layer"] == "4")
    assert mild["r"] > strong["high"] > strong["low"] > strong["control"]
    assert mild["samples"] == 36


def test_pearson_equals_scipy():
    a, b = np.random.default_rng(0).normal(2, 1, (2, 5, 30))
    assert np.allclose(pearson(a, b), pearsonr(a, b, axis=1).statistic)


def test_baselines_compare_every_method_on_the_same_held_out_samples(clean, cli):
    rows = {row["method"]: row for row in cli("baselines", clean.path, "--layer", "4", "--json").json}
    assert {"Net2Vec", "Net2Vec-16", "NetDissect", "GloCE", "SGloCE"} < set(rows)
    assert len({row["samples"] for row in rows.values()}) == 1 and rows["GloCE"]["samples"] <= 27
    assert rows["SGloCE, best by the true mask"]["mean_iou"] >= rows["SGloCE"]["mean_iou"] > 0.3
    assert rows["GloCE"]["gain"] == pytest.approx(rows["GloCE"]["mean_iou"] - rows["Net2Vec"]["mean_iou"])
    by_concept = clean.baselines("4", by="concept")
    assert by_concept[by_concept["method"] == "GloCE"]["samples"].sum() == rows["GloCE"]["samples"]


def test_check_counts_what_fit_will_and_draws_a_sheet(labels, tmp_path, cli):
    spoilt = tiny.copy(labels, tmp_path / "data")
    cut = tmp_path / "data/images/scene-004.jpg"
    cut.write_bytes(cut.read_bytes()[:3000])
    found = cli("check", tiny.MODEL, spoilt, *tiny.ARGUMENTS, "-o", tmp_path / "sheet.png", "--json").json
    assert (found["images"], found["samples"]) == (29, 87) and found["seconds"] > 0
    assert found["notes"] == tiny.fit(spoilt, tmp_path / "study").folder.data.skipped
    assert Image.open(tmp_path / "sheet.png").width > 1000
    assert cli("check", tiny.MODEL, spoilt, "-o", spoilt).code == 2


def test_the_sheets_cells_lie_on_the_mask(labels):
    for trial in cl.check(tiny.MODEL, labels, **tiny.OPTIONS).trials:
        cover = literal.area_average(trial.mask, trial.projection.shape).numpy()
        assert cover[trial.projection > 0].mean() > 3 * cover.mean()
