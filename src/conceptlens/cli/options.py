"""Arguments and options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from conceptlens.errors import ConceptLensError

Command = Callable[..., None]

Model = Annotated[
    str,
    Argument(
        metavar="MODEL", help="timm:NAME, hf:REPO, torchvision:NAME, ultralytics:FILE or file.py:factory."
    ),
]
StudyPath = Annotated[Path, Argument(metavar="STUDY", help="The study's folder.")]
Out = Annotated[Path, Option("--out", "-o", help="The study's folder.")]
Layer = Annotated[str | None, Option(help="One of the study's layers. Default: its best.")]
Seed = Annotated[int, Option(min=0, help="Seeds every random choice.")]
Device = Annotated[str | None, Option(help="A torch device. Default: a GPU if there is one.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]


def names(text: str | None) -> list[str] | None:
    """Splits `a,b`."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise ConceptLensError(f"{option} takes numbers with commas between them, not {text!r}.") from None


def height_width(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})(?:[xX×](\d{1,9}))?", text.strip())
    if not match:
        raise ConceptLensError(f"--size takes HEIGHTxWIDTH, such as 480x640, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def option_group(name: str, group: Callable[..., dict[str, Any]]) -> Callable[[Command], Command]:
    """Shows `group`'s parameters as a command's options, and passes its result as the parameter `name`."""
    shared = inspect.signature(group).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            given = group(**{key: values.pop(key) for key in shared})
            command(**values, **{name: {key: value for key, value in given.items() if value is not None}})

        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in [*own, *shared.values()]]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate
