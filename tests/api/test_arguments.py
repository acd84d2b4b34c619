"""What a Python caller may pass, and what they are told."""

import inspect
import json
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
import tiny
from PIL import Image
from synthetic import synthetic_study

import conceptlens as cl
from conceptlens import ConceptLensError


def found_every(study, step):
    annotations = json.loads(Path(study.folder.data.source).read_text())["annotations"][::step]
    return [{**each, "bbox": np.array(each["bbox"]), "score": np.float32(0.9)} for each in annotations]


def test_numpy_numbers_modules_and_the_home_folder(labels, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = tiny.network()
    study = tiny.fit("~/data/instances.json", "~/study", model, seed=np.int64(1), layers=[model[2], model[4]])
    assert (study.path, study.layers) == (tmp_path / "study", ["2", "4"])
    assert study.folder.manifest.settings["seed"] == 1
    assert cl.open_study("~/study").export(Path("~/out.csv"), analysis=False) == tmp_path / "out.csv"


def test_an_array_is_an_image(study):
    path = study.folder.image_path(0)
    pixels, box = np.asarray(Image.open(path)), study.samples["box"][0].tolist()
    assert study.segment(pixels)["area"].tolist() == study.segment(path)["area"].tolist()
    assert study.similar(pixels, box=box, top=1)["row"].tolist() == [0]


def test_a_misspelt_argument_names_the_right_one(study):
    with pytest.raises(ConceptLensError, match=r"'recipy'. The nearest are: recipe"):
        cl.fit("model", "data", "out", recipy="paper")
    with pytest.raises(ConceptLensError, match="concepts"):
        study.segment("a.png", concept="apple")
    with pytest.raises(ConceptLensError, match="`k` takes a whole number"):
        study.using(k="5")
    assert {"recipe", "weights", "predictions"} <= inspect.signature(cl.run).parameters.keys()


def test_errors_name_arguments_in_python_and_flags_on_the_command_line(study, cli):
    with pytest.raises(ConceptLensError, match="`min_score=`") as caught:
        study.report(min_score=0.5)
    assert "--" not in str(caught.value)
    assert "--min-score" in cli("report", study.path, "--min-score", "0.5").err


@pytest.mark.parametrize(
    "mistake",
    [{"min_score": 0.5, "predictions": "absent.json"}, {"crops": 0}, {"vocabulary": ["one"]}, {"pull": 1}],
)
def test_mistakes_are_found_before_the_fit(labels, tmp_path, mistake):
    with pytest.raises(ConceptLensError):
        cl.run(tiny.MODEL, labels, tmp_path / "study", **tiny.OPTIONS, **mistake)
    assert not (tmp_path / "study").exists()


def test_no_answer_depends_on_earlier_calls(study):
    before, notes = study.findings(), study.results().notes
    study.weak_spots(found_every(study, 1))
    study.weak_spots(found_every(study, 2))
    assert study.findings().equals(before) and study.results().notes == notes
    with pytest.raises(FrozenInstanceError):
        study.results().best_layer = "2"


def test_compare_measures_as_the_study_does(study):
    assert study.using(k=20).compare(study.path).k == 20
    assert study.using(k=20).compare(study.path, k=3).k == 3


def test_concept_vectors_lie_on_raw_activations_and_know_their_model(study):
    vectors, fits = study.gloces("4"), study.folder.fits("4")
    apples = (study.samples["concept"] == "apple").to_numpy() & fits.ok
    assert np.allclose(vectors.filters[vectors.names.index("apple")], fits.filters[apples].mean(0), atol=1e-6)
    found = study.segment(study.folder.image_path(0), vectors=vectors)
    assert found["concept"].tolist() == vectors.names
    with pytest.raises(ConceptLensError, match="other weights"):
        cl.describe(tiny.network(seed=1), study.folder.root, vectors=vectors)
    with pytest.raises(ConceptLensError, match="belong to the layer 4"):
        cl.describe(tiny.MODEL, study.folder.root, vectors=vectors, layer="2")


def test_json_names_samples_by_id(study, cli):
    (line,) = cli("outliers", study.path, "--top", "1", "--json").json
    assert "row" not in line and line["id"] == study.outliers(top=1)["id"][0]


def test_version_and_groups_of_commands(cli):
    assert cli("--version").out.startswith("conceptlens 0.")
    text = cli("--help").out
    assert text.index("Start here") < text.index(" run ") < text.index(" fit ") < text.index(" baselines ")


def test_any_script_survives_a_redirect_under_windows_encoding(tmp_path, monkeypatch):
    folder = synthetic_study(tmp_path / "study", np.eye(4) + 0.1, ["猫", "猫", "dog", "dog"])
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-c", "from conceptlens.cli import main; main()", "outliers", folder.path]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0 and "猫" in done.stdout.decode()
