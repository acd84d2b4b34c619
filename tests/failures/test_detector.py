"""`--predictions model`, on a real detector architecture whose heads are set to find one known box."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import YolosConfig, YolosForObjectDetection

from conceptlens.api.fit import fit
from conceptlens.errors import ConceptLensError
from conceptlens.failures.study import evaluation_of
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import BoxPrediction

SIZES = [(64, 96), (120, 60), (80, 80), (50, 200)]
OPTIONS = {"size": (64, 64), "device": "cpu", "mean": [0.5], "std": [0.5]}


def detector(names):
    """Says class 1 at the top right quarter of any image."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = YolosConfig(
        **sizes, image_size=[64, 64], num_detection_tokens=1, id2label=dict(enumerate(names))
    )
    model = YolosForObjectDetection(config)
    biases = torch.tensor([0.0, 9, 0, 0]), torch.tensor([0.75, 0.25, 0.5, 0.5]).logit()
    for head, bias in zip((model.class_labels_classifier, model.bbox_predictor), biases, strict=True):
        head.layers[-1].weight.data.zero_()
        head.layers[-1].bias.data = bias
    return model


@pytest.fixture
def labels(tmp_path):
    """Writes the label file: a traffic light at the top right, a cat and a kiwi below."""

    def write(count=3):
        images, annotations = [], []
        for id, (height, width) in enumerate(SIZES[:count]):
            pixels = np.random.default_rng(id).integers(0, 255, (height, width, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"{id}.png")
            images.append({"id": id, "file_name": f"{id}.png", "height": height, "width": width})
            for category, (x, y) in enumerate([(1, 0), (0, 1), (1, 1)], 1):
                box = [x * width / 2, y * height / 2, width / 2, height / 2]
                annotations.append(
                    {"id": 3 * id + category, "image_id": id, "category_id": category, "bbox": box}
                )
        categories = [{"id": id, "name": name} for id, name in enumerate(["traffic light", "cat", "kiwi"], 1)]
        path = tmp_path / "instances.json"
        path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
        return path

    return write


def outcomes(folder, predictions, model=None):
    return evaluation_of(folder, {"predictions": predictions}, model)


def miss_rates(found):
    return found.objects.groupby("concept")["missed"].mean().to_dict()


def test_classes_are_matched_by_name_and_each_image_is_seen_once(labels, tmp_path, monkeypatch):
    seen, whole_pass = [], Network.grids_and_predictions

    def counting(self, batch, layers):
        seen.append(len(batch))
        return whole_pass(self, batch, layers)

    monkeypatch.setattr(Network, "grids_and_predictions", counting)
    model = detector(["cat", "Traffic_Light", "dog"])
    for count in (3, 3, 4):
        found = outcomes(
            fit(model, labels(count), out=tmp_path / "study", **OPTIONS).folder, "model", model=model
        )
        assert miss_rates(found) == {"cat": 1, "traffic light": 0}
        assert sum(seen) == count
    assert any("no class for them: `kiwi`" in note for note in found.notes)


def test_classes_without_names_are_read_as_ids(labels, tmp_path):
    model = detector(["LABEL_0", "LABEL_1", "LABEL_2"])
    found = outcomes(fit(model, labels(), out=tmp_path / "study", **OPTIONS).folder, "model", model=model)
    assert miss_rates(found) == {"cat": 1, "kiwi": 1, "traffic light": 0}


def test_a_detector_of_other_things_is_refused_until_its_classes_are_named(labels, tmp_path):
    model = detector(["tank", "ship", "jet"])
    folder = fit(model, labels(), out=tmp_path / "study", **OPTIONS).folder
    with pytest.raises(ConceptLensError, match="none of the study's concepts"):
        outcomes(folder, "model", model=model)
    assert (
        outcomes(folder, "model", model=detector(["cat", "traffic light", "kiwi"])).objects["missed"].sum()
        == 6
    )
    assert outcomes(folder, "model").objects["missed"].sum() == 6  # from the cache, without the model


@pytest.mark.parametrize("names", [["cat", "kiwi", "dog"], ["0", "1", "2"]])
def test_a_detector_that_finds_nothing_misses_everything(labels, tmp_path, monkeypatch, names):
    nothing = BoxPrediction(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    def finding_nothing(self, batch, layers):
        return self.grids(batch, layers) if layers else {}, [nothing] * len(batch)

    monkeypatch.setattr(Network, "grids_and_predictions", finding_nothing)
    study = fit(detector(names), labels(), out=tmp_path / "study", **OPTIONS)
    for _ in range(2):
        assert outcomes(study.folder, "model", model=detector(names)).objects["missed"].all()


def test_a_model_that_is_no_detector_is_refused(labels, tmp_path):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8))
    folder = fit(model, labels(), out=tmp_path / "study", layers=["0"], **OPTIONS).folder
    with pytest.raises(ConceptLensError, match="as a file with --predictions"):
        outcomes(folder, "model", model=model)
