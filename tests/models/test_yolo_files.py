"""YOLO files of every kind give the outputs of the model that was saved."""

import sys
from importlib.util import find_spec
from types import ModuleType

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from conceptlens.errors import ConceptLensError
from conceptlens.models import loading
from conceptlens.models.loading.ultralytics import library

pytestmark = pytest.mark.skipif(not find_spec("ultralytics"), reason="ultralytics (AGPL) is not installed")

IMAGES = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    return library().nn.tasks


@torch.no_grad()
def outputs(model):
    return [each for each in tree_leaves(model.eval()(IMAGES)) if isinstance(each, torch.Tensor)]


def test_a_fused_model_and_its_weights(tasks, tmp_path):
    model = tasks.DetectionModel("yolov8n.yaml", nc=3, verbose=False).eval().fuse(verbose=False)
    torch.save({"model": model, "train_args": {"imgsz": 320}}, tmp_path / "fused.pt")
    loaded = loading.load(f"ultralytics:{tmp_path}/fused.pt", None, False)
    torch.testing.assert_close(outputs(loaded), outputs(model))
    assert loaded.imgsz == 320

    torch.save(model.state_dict(), tmp_path / "weights.pt")
    loaded = loading.load("ultralytics:yolov8n.yaml", tmp_path / "weights.pt", False)
    torch.testing.assert_close(outputs(loaded), outputs(model))

    with pytest.raises(ConceptLensError, match=r"whole YOLO model.*ultralytics:.*fused\.pt"):
        loading.load("ultralytics:yolov8n.yaml", tmp_path / "fused.pt", False)
    with pytest.raises(ConceptLensError, match="weights, but no model"):
        loading.load(f"ultralytics:{tmp_path}/weights.pt", None, False)


def part(name, **children):
    module = type(name, (nn.Module,), {})()
    for key, child in children.items():
        module.add_module(key, child)
    return module


def save_as_original(model, name, path):
    """With the class names of the original YOLOv5, whose repository is not installed."""
    with pytest.MonkeyPatch.context() as patch:
        for package in ("models", "models.common", "models.yolo"):
            patch.setitem(sys.modules, package, ModuleType(package))
        for module in model.modules():
            if not type(module).__module__.startswith("torch"):
                short = name if module is model else type(module).__name__
                home = sys.modules["models.yolo" if short in (name, "Segment") else "models.common"]
                kind = type(short, (nn.Module,), {"__module__": home.__name__})
                module.__class__ = vars(home).setdefault(short, kind)
        torch.save({"model": model, "ema": None}, path)
    return loading.load(f"ultralytics:{path}", None, False)


@torch.no_grad()
def test_a_classifier_of_the_original_yolov5(tasks, tmp_path):
    body = tasks.DetectionModel("yolov5n.yaml", verbose=False).model[:9]
    layers = {"conv": tasks.Conv(256, 32), "pool": nn.AdaptiveAvgPool2d(1), "drop": nn.Dropout()}
    head = part("Classify", **layers, linear=nn.Linear(32, 4))
    head.i, head.f = 9, -1
    model = part("ClassificationModel", model=nn.Sequential(*body, head)).eval()
    model.save, wanted = [], head.linear(head.conv(body(IMAGES)).mean((2, 3)))
    loaded = save_as_original(model, "ClassificationModel", tmp_path / "cls.pt")
    torch.testing.assert_close(outputs(loaded), [wanted])
    assert loaded.statistics[0] == (0.485, 0.456, 0.406)


@torch.no_grad()
def test_a_segmenter_of_the_original_yolov5(tasks, tmp_path):
    model = tasks.DetectionModel("yolov5n.yaml", verbose=False)
    steps = {"cv1": tasks.Conv(64, 8, 3), "upsample": nn.Upsample(scale_factor=2), "cv2": tasks.Conv(8, 4)}
    head = part("Segment", m=nn.ModuleList([nn.Conv2d(64, 30, 1)]), proto=part("Proto", **steps))
    head.i, head.f = 5, [4]
    model.model = nn.Sequential(*model.model[:5], head)
    grid = model.eval().model[:5](IMAGES)
    wanted = [head.m[0](grid), nn.Sequential(*steps.values())(grid)]
    loaded = save_as_original(model, "SegmentationModel", tmp_path / "seg.pt")
    torch.testing.assert_close(outputs(loaded), wanted)
