from dataclasses import replace

import numpy as np
import pytest
from detectors import outcomes, planted_study, results, saved

from conceptlens.analysis.space import Spaces
from conceptlens.api.study import Study
from conceptlens.failures.weak_spots import find_weak_spots
from conceptlens.findings.results import gather


def with_weak_spots(results, matched):
    spots, notes = find_weak_spots(results.best, matched)
    return replace(results, weak_spots=spots, notes=notes)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return planted_study(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def analysed(planted):
    return gather(Spaces(planted[0]))


@pytest.fixture
def judge(planted, analysed, tmp_path):
    def run(missed=None, called=None):
        return with_weak_spots(
            analysed, outcomes(planted[0], saved(tmp_path / "r.json", results(planted[0], missed, called)))
        )

    return run


def test_a_planted_failure_is_the_first_finding(planted, judge):
    folder, group = planted
    missed = np.random.default_rng(0).random(len(group)) < np.where(group, 0.6, 0.12)
    found = judge(missed)
    spot, cars = found.weak_spots[0], (folder.samples["concept"] == "car").to_numpy()
    assert set(spot.rows) == set(np.flatnonzero(group))
    assert (spot.significant, spot.failure, spot.size_explains) == (True, "misses", False)
    assert spot.misses.value == pytest.approx(missed[group == 1].mean())
    assert spot.misses.control == pytest.approx(missed[cars & (group == 0)].mean())
    assert spot.misses.low < 0.6 < spot.misses.high
    assert missed[spot.rows[:5]].all()
    first = found.findings[0]
    assert first.kind == "weak spot" and f"{spot.misses.value:.0%} of `car: group 2`" in first.text


def test_a_planted_confusion_names_the_other_concept(planted, judge):
    folder, group = planted
    wrong = (group == 1) & (np.arange(len(group)) % 4 == 1)
    spot = judge(called=np.where(wrong, "bus", folder.regions["concept"])).weak_spots[0]
    assert (spot.failure, spot.confused_with, spot.confusions.value) == ("confusions", "bus", 0.5)


def test_failing_outliers_are_a_weak_spot(planted, analysed, judge):
    unusual = analysed.best.outliers.groupby("concept")["row"].head(10)
    spot = (found := judge(np.isin(np.arange(len(planted[1])), unusual))).weak_spots[0]
    assert (spot.concept, spot.significant, spot.misses.control) == (None, True, 0)
    assert "None" not in found.findings[0].text


def test_size_accounts_for_a_slice_of_small_objects(planted, analysed, tmp_path):
    folder, group = planted
    rng = np.random.default_rng(0)
    size = rng.normal(np.where(group, -6, -3), 1)
    missed = rng.random(len(group)) < 1 / (1 + np.exp(1.5 * (size + 5)))
    matched = outcomes(folder, saved(tmp_path / "r.json", results(folder, missed)))
    matched.objects["area"] = np.exp(size)
    found = with_weak_spots(analysed, matched)
    assert found.weak_spots[0].significant and found.weak_spots[0].size_explains


def test_misses_that_strike_whole_images_at_random_give_no_weak_spot(planted, analysed, tmp_path):
    folder, _ = planted
    matched, alarms = outcomes(folder, saved(tmp_path / "r.json", results(folder))), 0
    for seed in range(30):
        matched.objects["missed"] = (np.random.default_rng(seed).random(120) < 0.3).repeat(6)
        found = with_weak_spots(analysed, matched)
        alarms += found.weak_spots[0].significant
    assert alarms <= 1


def test_a_perfect_detector_has_no_weak_spot(judge):
    found = judge()
    assert len(found.weak_spots) == 7 and not any(spot.significant for spot in found.weak_spots)


def test_a_study_too_small_for_slices_says_so(tmp_path):
    folder, _ = planted_study(tmp_path / "study", images=3)
    study = Study(folder.path)
    table = study.weak_spots(saved(tmp_path / "r.json", results(folder)))
    assert table.empty and "misses_control" in table
    assert any(note.startswith("0 slices") for note in study.results(predictions=results(folder)).notes)


def test_the_report_leads_with_the_weak_spot(planted, cli, tmp_path):
    folder, group = planted
    file = saved(tmp_path / "r.json", results(folder, group == 1))
    outcome = cli("report", folder.path, "--no-names", "--predictions", file)
    assert outcome.code == 0, outcome.err
    assert "misses 100% of" in outcome.out
    assert "Where the model fails" in (folder.path / "report.html").read_text()
