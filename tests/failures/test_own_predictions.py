"""Predictions by default, on plain modules that tell three greys apart if their pixels run from 0 to 1."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score
from torch import nn

import conceptlens as cl
from conceptlens.errors import ConceptLensError
from conceptlens.models.network import Network

GREYS = {"dark": 0.2, "light": 0.8, "medium": 0.5}
OPTIONS = {"layers": ["0"], "device": "cpu"}
KNOWN = OPTIONS | {"size": 32, "mean": [0], "std": [1]}


def segmenter(order=tuple(GREYS)):
    """Each pixel's logit for the grey g is 2·g·x − g², which is highest for the nearest."""
    greys, layer = torch.tensor([GREYS[name] for name in order]), nn.Conv2d(3, 3, 1)
    layer.weight.data = 100 * (2 * greys / 3)[:, None, None, None].repeat(1, 3, 1, 1)
    layer.bias.data = -100 * greys**2
    return nn.Sequential(nn.AvgPool2d(2), layer, nn.Upsample(scale_factor=2))


def classifier(order=tuple(GREYS)):
    return nn.Sequential(*segmenter(order)[:2], nn.AdaptiveAvgPool2d(1), nn.Flatten())


def save(path, shares, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).uniform(-0.1, 0.1, (32, 32, 3))
    Image.fromarray((255 * (np.asarray(shares)[..., None] + noise)).astype(np.uint8)).save(path)


@pytest.fixture
def folders(tmp_path):
    """Eight images a class, of which one `medium` is light."""
    for seed, name in enumerate([*GREYS] * 8):
        save(tmp_path / "data" / name / f"{seed}.png", 0.8 if seed == 2 else GREYS[name], seed)
    return tmp_path / "data"


def test_a_classifier_is_judged_with_the_normalisation_that_it_was_trained_with(folders, tmp_path):
    for _ in range(2):  # the same call resumes the study, whose normalisation it does not name
        study = cl.fit(classifier(), folders, tmp_path / "study", size=32, **OPTIONS)
    found = cl.open_study(study.path).evaluation()  # without the model
    assert (found.metric, found.value) == ("accuracy", 23 / 24)
    assert found.confusions.to_numpy().tolist() == [["medium", "light", 1, 8]]
    assert "pixels from 0 to 1" in found.notes[0]
    some = cl.fit(classifier(), folders, study.path, concepts=["medium", "dark"], **OPTIONS).evaluation()
    assert some.confusions.equals(found.confusions) and some.value == 15 / 16


def test_the_model_runs_once_for_each_image(folders, tmp_path, monkeypatch):
    seen = []

    def counting(run):
        return lambda self, batch, layers: seen.append(len(batch)) or run(self, batch, layers)

    for name in ("grids", "grids_and_predictions"):
        monkeypatch.setattr(Network, name, counting(getattr(Network, name)))
    cl.fit(classifier(), folders, tmp_path / "study", **KNOWN).evaluation()
    save(folders / "dark" / "new.png", 0.2, 99)
    assert len(cl.fit(classifier(), folders, tmp_path / "study", **KNOWN).errors()) == sum(seen) == 25


def test_outputs_in_an_unusual_order_need_their_names(folders, tmp_path):
    order = ["medium", "dark", "light"]
    study = cl.fit(classifier(order), folders, tmp_path / "study", **KNOWN)
    results = study.results()
    assert results.evaluation is None and "`classes=`" in results.predictions_missing
    assert not any(each.basis == "predictions" for each in results.findings)
    with pytest.raises(ConceptLensError, match="numbered differently"):
        study.errors("model")
    with pytest.raises(ConceptLensError, match="names 2 classes, and the model has 3"):
        study.errors(classes=order[:2])
    assert study.evaluation(classes=order).value == 23 / 24


def test_imagenets_folders_are_its_classes(tmp_path):
    for seed, goldfish_or_shark in enumerate(["n01443537", "n01443537", "n01484850", "n01484850"]):
        save(tmp_path / "data" / goldfish_or_shark / f"{seed}.png", 0.5, seed)
    model = nn.Sequential(*classifier(), nn.Linear(3, 1000))
    model[-1].bias.data[1] = 1000
    found = cl.fit(model, tmp_path / "data", tmp_path / "study", **KNOWN).evaluation()
    assert found.confusions.to_numpy().tolist() == [["n01484850", "n01443537", 2, 2]]


def test_predictions_that_were_left_out_can_be_added(folders, tmp_path):
    study = cl.fit(classifier(), folders, tmp_path / "study", predictions="none", **KNOWN)
    assert study.results().evaluation is None
    assert study.evaluation(predictions="model").value == 23 / 24


@pytest.mark.parametrize("mistake", [{"min_score": 0.5}, {"classes": ["a", "b", "c"]}, {"predictions": [{}]}])
def test_mistakes_are_found_before_the_pass(folders, tmp_path, mistake):
    with pytest.raises(ConceptLensError):
        cl.fit(classifier(), folders, tmp_path / "study", **KNOWN, **mistake)
    assert not list(tmp_path.glob("study/shards/*"))


def test_a_segmenters_score_is_that_of_its_own_output(tmp_path):
    random, root = np.random.default_rng(0), tmp_path / "data"
    shown = random.integers(3, size=(6, 4, 4))
    labelled = np.where(random.random(shown.shape) < 0.25, random.choice([0, 1, 2, 255], shown.shape), shown)
    (root / "masks").mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(GREYS))
    for number, (seen, ids) in enumerate(zip(shown, labelled, strict=True)):
        save(
            root / "images" / f"{number}.png",
            np.kron(np.array([*GREYS.values()])[seen], np.ones((8, 8))),
            number,
        )
        Image.fromarray(ids.repeat(8, 0).repeat(8, 1).astype(np.uint8)).save(root / "masks" / f"{number}.png")
    found = cl.fit(segmenter(), root, tmp_path / "study", **OPTIONS).evaluation()
    judged = labelled != 255
    assert found.metric == "mIoU"
    assert found.value == pytest.approx(jaccard_score(labelled[judged], shown[judged], average="macro"))
    assert "judged at 32x32" in found.notes[1]
