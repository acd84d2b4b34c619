"""What every public function does with its arguments and its errors."""

import functools
import inspect
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.options.declare import Declared, declared
from conceptlens.options.report import RunOptions
from conceptlens.options.spelling import ARGUMENTS, for_caller

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_SIMPLE_TYPES = {bool: "True or False", int: "a whole number", float: "a number", str: "a string"}


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Marks a function or method as part of the API.

    - A group of options, `**options: Unpack[Group]`, shows in `help` as keyword arguments.
    - A misspelt argument, or an option of the wrong type, is refused with a message that names it.
    - NumPy's scalars become Python's, and `~/` in a path becomes the home folder.
    - Errors and notes name arguments instead of the command line's flags.
    """
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    options = _options_of(function, signature)
    names = [each.name for each in own if each.name != "self"] + list(options)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        # A message may also point at an option of `run`, as in "Fit a study with --context-free".
        outer = ARGUMENTS.set({*ARGUMENTS.get(), *names, *declared(RunOptions)})
        try:
            keywords = {name: _plain(value) for name, value in kwargs.items()}
            _check(keywords, names, options)
            return function(*map(_plain, args), **keywords)
        except ConceptLensError as error:
            error.args = tuple(for_caller(part) if isinstance(part, str) else part for part in error.args)
            raise
        finally:
            ARGUMENTS.reset(outer)

    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in options]
    call.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    return call


def _options_of(function: Callable[..., Any], signature: inspect.Signature) -> dict[str, Declared]:
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            (group,) = get_args(parameter.annotation)
            return declared(group)
    return {}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple) and any(isinstance(each, np.generic) for each in value):
        return type(value)(map(_plain, value))
    if isinstance(value, str) and value.startswith(("~/", f"~{os.sep}")):
        return str(Path(value).expanduser())
    if isinstance(value, Path) and value.parts[:1] == ("~",):
        return value.expanduser()
    return value


def _check(keywords: dict[str, Any], names: Collection[str], options: dict[str, Declared]) -> None:
    for name, value in keywords.items():
        if name not in names:
            raise unknown("argument", name, names)
        if name in options and value is not None:
            kind, *others = (each for each in options[name].types if each is not type(None))
            accepted = (int, float) if kind is float else kind
            if not others and kind in _SIMPLE_TYPES and not isinstance(value, accepted):
                raise ConceptLensError(f"`{name}` takes {_SIMPLE_TYPES[kind]}, not {value!r}.")
