"""The options that say how a model is loaded and fed."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from conceptlens.cli.options import Device, height_width, option_group

PANEL = "Model"


def _model_options(
    weights: Annotated[Path | None, Option(help="A checkpoint to load.", rich_help_panel=PANEL)] = None,
    size: Annotated[str | None, Option(help="Input size, as 480x640.", rich_help_panel=PANEL)] = None,
    device: Device = None,
) -> dict[str, Any]:
    return {"weights": weights, "size": height_width(size), "device": device}


with_model_options = option_group("model_options", _model_options)
