"""The options that say how a model is loaded and fed."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from conceptlens.cli.options import Device, height_width, numbers, option_group
from conceptlens.errors import ConceptLensError


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel="Model")


def _layouts(texts: list[str] | None) -> dict[str, str] | None:
    pairs = [text.rpartition("=") for text in texts or []]
    for name, _, layout in pairs:
        if not name:
            raise ConceptLensError(
                f"--layout takes LAYER=LAYOUT, such as blocks.3=BNC:1+14x14, not {layout!r}."
            )
    return {name: layout for name, _, layout in pairs} or None


def _model_options(
    weights: Annotated[Path | None, _option("A checkpoint to load.")] = None,
    size: Annotated[str | None, _option("Input size, as 480x640 (height x width).")] = None,
    device: Device = None,
    precision: Annotated[str | None, _option("fp32, the default, or bf16.")] = None,
    mean: Annotated[str | None, _option("The mean to subtract, as R,G,B. Default: the model's own.")] = None,
    std: Annotated[str | None, _option("The deviation to divide by, as R,G,B.")] = None,
    pixel_range: Annotated[float | None, _option("The value of white before that: 1 or 255.")] = None,
    bgr: Annotated[bool, _option("The model takes blue, green, red.", "--bgr")] = False,
    preprocess: Annotated[
        str | None, _option("Your own preprocessing, in place of those four.", metavar="FILE.py:FUNCTION")
    ] = None,
    layout: Annotated[
        list[str] | None, _option("A layer's axes, where they cannot be traced.", metavar="LAYER=LAYOUT")
    ] = None,
) -> dict[str, Any]:
    return {
        "weights": weights,
        "size": height_width(size),
        "device": device,
        "precision": precision,
        "mean": numbers(mean, "--mean"),
        "std": numbers(std, "--std"),
        "pixel_range": pixel_range,
        "bgr": bgr or None,
        "preprocess": preprocess,
        "layouts": _layouts(layout),
    }


with_model_options = option_group("model_options", _model_options)
