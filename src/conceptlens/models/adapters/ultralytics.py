"""`ultralytics:FILE`: YOLOv5 and its successors. The library is AGPL, and is used only if the user has it."""

import os
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models import checkpoints
from conceptlens.models.adapters.base import UNCHANGED, Adapter, Size, comes_from, free_size
from conceptlens.models.failures import explained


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


def _original_classes(tasks: Any, path: Path) -> list[tuple[Any, str]]:
    """Files of the original YOLOv5 name its repository's classes. The library still has the same blocks."""
    renamed = {"Model": tasks.DetectionModel, "Detect": _AnchorScores, "Segment": _AnchorScores}
    classes = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
        module, _, short = name.rpartition(".")
        kind = renamed.get(short) or getattr(tasks, short, None)
        if (
            module in ("models.common", "models.yolo")
            and isinstance(kind, type)
            and issubclass(kind, nn.Module)
        ):
            classes.append((kind, name))
    return classes


def _saved(tasks: Any, path: Path) -> nn.Module:
    with torch.serialization.safe_globals([*checkpoints.HARMLESS, *_original_classes(tasks, path)]):
        content, _ = tasks.torch_safe_load(str(path), safe_only=True)
    model = content.get("ema") or content["model"]
    for module in model.modules():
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
        model = ultralytics.YOLO(name).model if described else _saved(ultralytics.nn.tasks, path)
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


def recognises(model: nn.Module) -> bool:
    return (
        hasattr(model, "yaml")
        and hasattr(model, "save")
        and isinstance(getattr(model, "model", None), nn.Sequential)
    )


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    return UNCHANGED


def adapt(model: Any, size: Size | None) -> Adapter:
    names = getattr(model, "names", None) or []
    return Adapter(
        model,
        [free_size(max(32, int(max(getattr(model, "stride", [32])))))],
        normalisation=UNCHANGED,
        class_names=list(names.values() if isinstance(names, dict) else names),
        prefix="model.",
        heads=(f"model.{len(model.model) - 1}.",),
    )
