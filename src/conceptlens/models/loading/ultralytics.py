"""`ultralytics:FILE`: YOLOv5 and its successors. The library is AGPL, and is used only if the user has it."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import IMAGENET, comes_from
from conceptlens.models.failures import explained
from conceptlens.models.loading import checkpoints, fine_tuning, unpickling, weights
from conceptlens.models.loading.fine_tuning import Size
from conceptlens.models.loading.unpickling import StandIn
from conceptlens.models.loading.weights import State

#: The bias of a detector's or a classifier's last layer for the classes.
_CLASS_SCORES = re.compile(r"(cv3\.0\.2|\.linear|enc_score_head)\.bias$")


class _AnchorScores(nn.Module):
    """In place of the original YOLOv5's last module: its raw scores, which are not decoded into boxes.

    For a segmentation model, the mask prototypes follow them.
    """

    m: nn.ModuleList

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        scores = [convolution(level) for convolution, level in zip(self.m, levels, strict=True)]
        prototypes = self._modules.get("proto")
        return scores if prototypes is None else [*scores, prototypes(levels[0])]


class _Chain(nn.Module):
    """In place of the original YOLOv5's Proto and Classify, whose children run in the order of their making.

    The library's classes of these names have other attributes.
    """

    def forward(self, values: Tensor) -> Tensor:
        for child in self.children():
            values = child(values.flatten(1) if isinstance(child, nn.Linear) else values)
        return values


def library() -> Any:
    """Imports the library, and keeps it from going online, installing packages or reading our images."""
    os.environ.setdefault("YOLO_OFFLINE", "true")
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")
    opener = Image.open
    with explained("ultralytics: models need that library", "Run: pip install ultralytics"):
        import ultralytics.nn.tasks
    Image.open = opener
    return ultralytics


def _module_class(name: str) -> type | None:
    """For a class that a file names. No constructor runs, so neither does code from the file."""
    from ultralytics.nn import modules, tasks

    home, _, short = name.removeprefix("yolov5.").rpartition(".")
    kind = None
    if home.startswith("torch.nn.modules."):
        kind = getattr(nn, short, None)
    elif home.startswith("ultralytics.nn."):
        homes = (sys.modules.get(home), modules, tasks)
        kind = next((getattr(each, short) for each in homes if hasattr(each, short)), None)
    elif home == "models.yolo":  # the original YOLOv5
        kind = _AnchorScores if short in ("Detect", "Segment") else getattr(tasks, short, None)
    elif home == "models.common":  # its blocks, which the library still has
        kind = _Chain if short in ("Proto", "Classify") else getattr(modules, short, None)
    if short in ("Model", "DetectionModel", "YOLOv10DetectionModel"):
        kind = tasks.DetectionModel
    if isinstance(kind, type) and issubclass(kind, nn.Module):
        return type(short, (kind,), {"__init__": lambda *_: None})
    return None


def _saved(path: Path) -> nn.Module:
    """Not with the library's loader, which unpickles anything, and swaps yolov5s.pt for a download."""
    content = unpickling.load(path, _module_class)
    content = content if isinstance(content, dict) and "model" in content else {"model": content}
    model = content["model"] if content.get("ema") is None else content["ema"]
    if isinstance(model, dict) and not isinstance(model, StandIn):
        raise ConceptLensError(
            f"{path} holds weights, but no model. Name the architecture, as in ultralytics:yolo11n.yaml, and "
            "give this file with --weights."
        )
    pending = {id(model): model}
    seen: set[int] = set()
    while pending:
        _, module = pending.popitem()
        if not isinstance(module, nn.Module):
            kind = module.name if isinstance(module, StandIn) else type(module).__name__
            raise TypeError(f"it holds {kind} where a part of a YOLO model belongs")
        _restore_attributes(module)
        seen.add(id(module))
        pending |= {id(each): each for each in module.children() if id(each) not in seen}
    if any(isinstance(module, _Chain) and hasattr(module, "linear") for module in model.modules()):
        # The original YOLOv5's classifiers have no description, and unlike the others they normalise.
        model.yaml, model.statistics = {}, IMAGENET
    settings = content.get("train_args") or content.get("opt")
    if isinstance(settings, dict) and "imgsz" in settings:
        model.imgsz = settings["imgsz"]
    return model


def _restore_attributes(module: nn.Module) -> None:
    if isinstance(module, nn.Upsample):  # the original files are older than this attribute
        vars(module).setdefault("recompute_scale_factor", None)
    # Fusing a block with its batch normalisation sets `forward` to another method, which the file names.
    if isinstance(vars(module).get("forward"), StandIn):
        if not hasattr(type(module), "forward_fuse"):
            raise TypeError(f"its {type(module).__name__} has a forward method of its own")
        vars(module)["forward"] = module.forward_fuse


def _fitted_to(state: State, model: Any) -> nn.Module:
    """The model of a YAML file, with the checkpoint's numbers of classes and of input channels."""
    reshaped = weights.differences(state, model).reshaped
    scores = [saved[0] for key, (saved, _) in reshaped.items() if _CLASS_SCORES.search(key)]
    channels = fine_tuning.input_channels(state, model, "model.0.conv")
    if scores or channels != 3:
        description = model.yaml | {"channels": channels}
        model = type(model)(description, ch=channels, nc=scores[0] if scores else None, verbose=False)
    return model


def load(name: str, state: State | None, untrained: bool, size: Size | None) -> nn.Module:
    path = Path(name)
    described = path.suffix in (".yaml", ".yml")
    if not described and not path.is_file():
        raise ConceptLensError(f"{name} is not a file. Give a YOLO checkpoint, such as ultralytics:best.pt.")
    if described and state is None and not untrained:
        raise ConceptLensError(f"{name} holds no weights. Give a .pt file, or a checkpoint with --weights.")
    if not described:
        checkpoints.check_file(path)
    ultralytics = library()
    with explained(f"Cannot load {name}", "Check the file, update ultralytics, or use a file.py:factory."):
        model: Any = ultralytics.YOLO(name).model if described else _saved(path)
        if state is not None:
            state = weights.renamed(state, model)
            model = _fitted_to(state, model) if described else model
            if not any(".bn." in key for key in state):  # saved after fusing
                model.fuse(verbose=False)
    if state is not None:
        weights.load(state, model)
    return model


def inner(model: nn.Module) -> nn.Module | None:
    """The network in a predicting wrapper, whose own `.train()` starts a training run."""
    wrapper = comes_from(model, "ultralytics.engine") or type(model).__name__ in (
        "AutoShape",
        "AutoBackend",
        "DetectMultiBackend",
    )
    return model._modules.get("model") if wrapper else None
