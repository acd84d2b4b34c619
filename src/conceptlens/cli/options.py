"""Arguments that several commands share, and groups of options as flags."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option

from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import Declared, declared

Command = Callable[..., None]

Model = Annotated[
    str,
    Argument(
        metavar="MODEL", help="timm:NAME, hf:REPO, torchvision:NAME, ultralytics:FILE or file.py:factory."
    ),
]
Data = Annotated[
    str, Argument(metavar="DATA", help="A label file, a data set's folder, coco-val2017 or voc2012-val.")
]
StudyPath = Annotated[Path, Argument(metavar="STUDY", help="The study's folder.")]
Out = Annotated[Path, Option("--out", "-o", help="The study's folder.")]
Layer = Annotated[str | None, Option(help="One of the study's layers. Default: its best.")]
ModelLayer = Annotated[str, Option(help="A name that `conceptlens layers` lists.")]
Concepts = Annotated[str | None, Option(help="Only these: a,b. Default: all.")]
Top = Annotated[int, Option(min=1, help="How many samples to list.")]
Concept = Annotated[str | None, Option(help="Only this concept.")]
Seed = Annotated[int, Option(min=0, help="Seeds every random choice.")]
Device = Annotated[str | None, Option(help="A torch device. Default: a GPU if there is one.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file that conceptlens did not write, or that was edited.")
]


def parsed(parse: Callable[[Any], Any], text: Any, flag: str) -> Any:
    """`parse` raises a ValueError that says what it expected."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise ConceptLensError(f"{flag} takes {error}, not {text!r}.") from None


def with_options(command: Command) -> Command:
    """Shows the command's `**options: Unpack[Group]` as flags, and passes on those that were given."""
    *own, rest = inspect.signature(command).parameters.values()
    (group,) = get_args(rest.annotation)
    options = declared(group)

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        for name, option in options.items():
            value = values.pop(name)
            if value is not None and value != []:
                parse = option.flag.parse
                values[name] = parsed(parse, value, _spellings(name, option)[0]) if parse else value
        command(**values)

    parameters = [*own, *(_parameter(name, option) for name, option in options.items())]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def _spellings(name: str, option: Declared) -> tuple[str, ...]:
    return option.flag.names or (f"--{name.replace('_', '-')}",)


def _parameter(name: str, option: Declared) -> inspect.Parameter:
    """A flag takes text if it has a parser, and otherwise the first alternative of the option's type."""
    flag = option.flag
    kind: Any = str if flag.parse else option.types[0]
    if get_origin(kind) is Literal:
        kind = str  # whoever takes the option names the choices in its error
    if flag.repeated:
        kind = list[str]
    shown = Option(
        *_spellings(name, option),
        help=flag.help,
        metavar=flag.metavar,
        rich_help_panel=flag.panel,
        show_default=False,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, shown]
    )
