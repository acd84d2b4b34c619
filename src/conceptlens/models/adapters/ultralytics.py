"""YOLOv5 and its successors."""

from functools import partial
from typing import Any

from torch import nn

from conceptlens.models.adapters.base import UNCHANGED, Adapter, OwnInput, free_size
from conceptlens.models.predictions import yolo
from conceptlens.models.predictions.boxes import box_reader
from conceptlens.models.predictions.plain import infer_reader
from conceptlens.models.predictions.reader import Reader
from conceptlens.models.sizes import LARGEST_SIDE, SMALLEST_SIDE, Size
from conceptlens.models.survey import Survey

#: The sizes that the library trains at by default.
_DETECTOR_SIDE, _CLASSIFIER_SIDE = 640, 224


def recognises(model: nn.Module) -> bool:
    return (
        hasattr(model, "yaml")
        and hasattr(model, "save")
        and isinstance(getattr(model, "model", None), nn.Sequential)
    )


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    return getattr(model, "statistics", UNCHANGED)


def class_names(model: nn.Module) -> list[str] | None:
    names = getattr(model, "names", None) or []
    return list(names.values() if isinstance(names, dict) else names) or None


def _kinds(head: nn.Module) -> set[str]:
    """By name, because the library is not imported here."""
    if hasattr(head, "linear"):  # also the original YOLOv5's, whatever stands in for its class
        return {"Classify"}
    return {kind.__name__ for kind in type(head).__mro__}


def _reader(head: Any, survey: Survey) -> Reader | None:
    kinds = _kinds(head)
    if kinds & {"Classify", "SemanticSegment"}:
        return infer_reader(survey)
    if not hasattr(head, "nc"):
        return None
    if "RTDETRDecoder" in kinds:
        return box_reader(head.nc, partial(yolo.rt_detr, head.nc))
    if all(hasattr(head, name) for name in ("m", "anchors", "stride")):
        return box_reader(head.nc, partial(yolo.anchored, head))
    if "Detect" in kinds and "OBB" not in kinds:  # rotated boxes are scored in another way
        end_to_end = getattr(head, "end2end", False)
        return box_reader(head.nc, yolo.end_to_end if end_to_end else partial(yolo.anchor_free, head.nc))
    return None


def _trained_side(model: Any) -> int | None:
    settings = getattr(model, "args", None)
    side = settings.get("imgsz") if isinstance(settings, dict) else getattr(settings, "imgsz", None)
    side = getattr(model, "imgsz", None) or side
    side = max(side, default=None) if isinstance(side, list | tuple) else side
    return side if isinstance(side, int) and SMALLEST_SIDE <= side <= LARGEST_SIDE else None


def _own_input(model: Any, stride: int) -> OwnInput:
    kinds, trained = _kinds(model.model[-1]), _trained_side(model)
    side = trained or (_CLASSIFIER_SIDE if "Classify" in kinds else _DETECTOR_SIDE)
    if kinds & {"Classify", "RTDETRDecoder"}:
        return OwnInput((side, side), fixed="RTDETRDecoder" in kinds, stated=trained is not None)
    return OwnInput.limited(side, side, stride, stated=trained is not None)


def adapt(model: Any, size: Size | None) -> Adapter:
    stride = max(32, int(max(getattr(model, "stride", [32]))))
    return Adapter(
        model,
        [free_size(stride)],
        own_input=_own_input(model, stride),
        multiple=stride,
        normalisation=normalisation(model),
        states_normalisation=True,
        class_names=class_names(model),
        prefix="model.",
        blocks=list(model.model)[:-1],
        reader=partial(_reader, model.model[-1]),
    )
