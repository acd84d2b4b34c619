"""`ultralytics:FILE`: YOLOv5 and its successors. The library is AGPL, and is used only if the user has it."""

import os
import sys
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import comes_from
from conceptlens.models.failures import explained
from conceptlens.models.loading import checkpoints


class _AnchorScores(nn.Module):
    """In place of the original YOLOv5's last module: its raw scores, which are not decoded into boxes."""

    m: nn.ModuleList

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return [convolution(level) for convolution, level in zip(self.m, levels, strict=True)]


def library() -> Any:
    """Imports the library, and keeps it from going online, installing packages or reading our images."""
    os.environ.setdefault("YOLO_OFFLINE", "true")
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")
    opener = Image.open
    with explained("ultralytics: models need that library", "Run: pip install ultralytics"):
        import ultralytics.nn.tasks
    Image.open = opener
    return ultralytics


class _Inert:
    """In place of what a file holds beside the network, such as training settings and the loss."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def _stand_in(name: str) -> type:
    """For a class that a file names. No constructor runs, so neither does code from the file."""
    from ultralytics.nn import modules, tasks

    home, _, short = name.rpartition(".")
    kind = None
    if home.startswith("torch.nn.modules."):
        kind = getattr(nn, short, None)
    elif home.startswith("ultralytics.nn."):
        homes = (sys.modules.get(home), modules, tasks)
        kind = next((getattr(each, short) for each in homes if hasattr(each, short)), None)
    elif home in ("models.common", "models.yolo"):  # the original YOLOv5, whose blocks the library still has
        kind = _AnchorScores if short in ("Detect", "Segment") else getattr(modules, short, None)
    if short in ("Model", "DetectionModel", "YOLOv10DetectionModel"):
        kind = tasks.DetectionModel
    if isinstance(kind, type) and issubclass(kind, nn.Module):
        return type(short, (kind,), {"__init__": _Inert.__init__})
    return type(name, (_Inert,), {})


def _saved(path: Path) -> nn.Module:
    """Not with the library's loader, which unpickles anything, and swaps yolov5s.pt for a download."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_stand_in(name), name) for name in names]):
        content = torch.load(path, map_location="cpu", weights_only=True)
    pending = [model := content.get("ema") or content.get("model")]
    for module in pending:
        if not isinstance(module, nn.Module):
            raise TypeError(f"it holds {type(module).__name__} where a part of a YOLO model belongs")
        pending += [child for child in module._modules.values() if child is not None]
        if isinstance(module, nn.Upsample):  # the original files are older than this attribute
            vars(module).setdefault("recompute_scale_factor", None)
    return model


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    path = Path(name)
    described = path.suffix in (".yaml", ".yml")
    if not described and not path.is_file():
        raise ConceptLensError(f"{name} is not a file. Give a YOLO checkpoint, such as ultralytics:best.pt.")
    if described and state is None and not untrained:
        raise ConceptLensError(f"{name} holds no weights. Give a .pt file, or a checkpoint with --weights.")
    ultralytics = library()
    with explained(f"Cannot load {name}", "Check the file, update ultralytics, or use a file.py:factory."):
        model = ultralytics.YOLO(name).model if described else _saved(path)
    if state is not None:
        checkpoints.load(state, model)
    return model


def inner(model: nn.Module) -> nn.Module | None:
    """The network in a predicting wrapper, whose own `.train()` starts a training run."""
    wrapper = comes_from(model, "ultralytics.engine") or type(model).__name__ in (
        "AutoShape",
        "AutoBackend",
        "DetectMultiBackend",
    )
    return model._modules.get("model") if wrapper else None
