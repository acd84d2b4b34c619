import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from tiny_models import Forward, assert_aligned, noise, opened
from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.loading.ultralytics import library
from conceptlens.models.network import open_network
from conceptlens.models.predictions.reader import BatchOutput
from conceptlens.models.predictions.yolo import anchored

pytestmark = pytest.mark.skipif(not find_spec("ultralytics"), reason="ultralytics (AGPL) is not installed")

PAPER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/paper_layers.py"))["MODELS"]["YOLOv5"]
SIZE = (128, 192)


@pytest.fixture
def yolo(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    return library().YOLO


@pytest.mark.parametrize("name", ["yolov5n", "yolov8n-seg", "yolo11n"])
def test_a_checkpoint(name, yolo, tmp_path):
    wrapper, images = yolo(f"{name}.yaml"), noise(1, SIZE)
    wrapper.save(tmp_path / "best.pt")
    with open_network(f"ultralytics:{tmp_path}/best.pt", size=SIZE, device="cpu") as network:
        assert_aligned(network, "model.3", slack=1)
        grid = network.grids(images, ["4"])["4"]
        assert [layer.count(".") for layer in network.default_layers()] == [1, 1, 1]
    torch.testing.assert_close(grid, wrapper.model.half().float().eval().model[:5](images / 255))


def test_the_wrapper_is_not_told_to_train(yolo, monkeypatch):
    wrapper = yolo("yolov5n.yaml")
    monkeypatch.setattr(type(wrapper), "train", lambda *_, **__: pytest.fail("training began"))
    with open_network(wrapper, size=SIZE) as network:
        assert network.module is wrapper.model
    with opened(Forward(lambda m, x: m.yolo.model(x), yolo=wrapper), SIZE) as network:
        assert network.layer("yolo.model.model.4").height == 16
    assert wrapper.model.training


def test_a_file_of_the_original_yolov5_has_the_papers_layers(yolo, tmp_path, monkeypatch):
    """Its classes are named after a repository that is not installed."""
    model, images = yolo("yolov5n.yaml").model.eval(), noise(1, SIZE)
    expected = model.model[:7](images / 255)
    detect = type("Detect", (nn.Module,), {})()
    detect.m = nn.ModuleList(nn.Conv2d(channels, 255, 1) for channels in (64, 128, 256))
    detect.f, detect.i, model.model[-1] = [17, 20, 23], 24, detect
    with monkeypatch.context() as patch:
        for name in ("models", "models.common", "models.yolo"):
            patch.setitem(sys.modules, name, ModuleType(name))
        for module in model.modules():
            if not type(module).__module__.startswith("torch"):
                home = sys.modules["models.yolo" if module in (model, detect) else "models.common"]
                name = "Model" if module is model else type(module).__name__
                module.__class__ = vars(home).setdefault(
                    name, type(name, (nn.Module,), {"__module__": home.__name__})
                )
        torch.save({"model": model, "ema": None, "epoch": -1}, tmp_path / "yolov5n.pt")

    with open_network(f"ultralytics:{tmp_path}/yolov5n.pt", size=SIZE, device="cpu") as network:
        grids = network.grids(images, ["6", *PAPER.names, *PAPER.application])
    torch.testing.assert_close(grids["6"], expected)
    assert [grids[name].shape[2:] for name in ("9.cv2.conv", "12", "16")] == [(4, 6), (8, 12), (16, 24)]


def test_a_file_with_other_objects_is_not_unpickled(yolo, tmp_path):
    torch.save({"model": Forward(print)}, tmp_path / "other.pt")
    with (
        pytest.raises(ConceptLensError, match="Forward where a part of a YOLO"),
        open_network(f"ultralytics:{tmp_path}/other.pt"),
    ):
        pass


def _scattered_scores(model):
    """Untrained, a head gives every cell the same scores."""
    torch.manual_seed(0)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    model.train()(noise(2, SIZE) / 255)
    return model.eval()


@pytest.mark.parametrize("name", ["yolov8n", "yolo11n-seg", "yolov10n"])
def test_detections_are_those_of_the_librarys_own_decoding(name, yolo):
    model, images = _scattered_scores(yolo(f"{name}.yaml").model), noise(1, (96, 128))
    from ultralytics.utils.nms import non_max_suppression

    model.imgsz = 128
    with open_network(model, own_size=True, device="cpu") as network:
        assert (network.task, network.class_count) == ("detection", 80)
        assert [network.input_size(each) for each in [(480, 640), (900, 400)]] == [(96, 128), (128, 64)]
        [found] = network.predict(images)
    with torch.no_grad():
        output = model(images / 255)[0]
    [expected] = non_max_suppression(
        output, 0.001, 0.7, multi_label=True, nc=80, max_time_img=60, end2end=model.model[-1].end2end
    )
    assert len(found.scores) == len(expected) > 10
    torch.testing.assert_close(torch.tensor(found.scores), expected[:, 4], atol=0, rtol=1e-2)
    corners = (expected[:, :4] / torch.tensor([128, 96] * 2)).clamp(0, 1)
    own, ours = torch.cat([corners, expected[:, 5:6]], 1), np.column_stack([found.boxes, found.labels])
    nearest = torch.cdist(own, torch.tensor(ours).float(), p=1).amin(1)  # scores that tie may swap places
    assert (nearest < 2e-3).float().mean() > 0.95


def test_a_classifier_gives_its_own_probabilities(yolo):
    model, images = _scattered_scores(yolo("yolo11n-cls.yaml").model), noise(1, (64, 64))
    model.imgsz = 64
    with open_network(model, own_size=True, device="cpu") as network:
        assert (network.task, network.size) == ("classification", (64, 64))
        [found] = network.predict(images)
    torch.testing.assert_close(torch.tensor(found.probabilities), model(images / 255)[0][0])


def test_the_original_yolov5s_anchors_are_decoded():
    head = SimpleNamespace(nc=2, stride=torch.tensor([8.0]), anchors=torch.tensor([[[1.0, 1], [2, 4]]]))
    level = torch.full((1, 2, 7, 8, 12), -20.0)
    level[0, 1, :, 3, 5] = torch.tensor([0, 0, 0, 0, 20, -20, 0])  # the second anchor, in row 3 and column 5
    batch = BatchOutput([level.flatten(1, 2)], 1, (64, 96), (64, 96), (0, 0, 1, 1))
    [found] = anchored(head, batch)
    assert found["boxes"].tolist() == [[44 - 8, 28 - 16, 44 + 8, 28 + 16]]
    assert (found["scores"].tolist(), found["labels"].tolist()) == ([0.5], [1])
