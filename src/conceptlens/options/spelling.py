"""Messages name options by their flags. For a Python caller, they are respelt as arguments."""

import re
from collections.abc import Collection
from contextvars import ContextVar

#: Set by the command line, whose user gets the flags as they are written.
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
#: The arguments of the public function that is running.
ARGUMENTS: ContextVar[Collection[str]] = ContextVar("arguments", default=())

_RENAMED = {"layout": "layouts"}
# A whole command in backticks stays as it is, because it is meant for a terminal.
_FLAG = re.compile(
    r"`conceptlens [^`]*`"
    r"|(?<![\w/-])(?P<tick>`?)--(?P<no>no-)?(?P<name>[a-z][a-z-]*)"
    r"(=(?P<word>[a-z]+)| (?P<value>[A-Z]{2,}\b|\d+(?![\w,]|\.\d)))?(?P=tick)"
)


def for_caller(message: str) -> str:
    """Respells flags, unless the caller is on the command line.

    `--min-score` becomes `min_score=`, `--no-names` becomes `names=False`, and `--recipe=paper` becomes
    `recipe="paper"`. Only the names of arguments are respelt, so that a user's own text stays as it is.
    """
    if ON_COMMAND_LINE.get():
        return message

    def respelt(match: re.Match[str]) -> str:
        name = (match["name"] or "").replace("-", "_")
        name = _RENAMED.get(name, name)
        if name not in ARGUMENTS.get():
            return match[0]
        if match["no"]:
            return f"`{name}=False`"
        if match["word"]:
            return f'`{name}="{match["word"]}"`'
        return f"`{name}={match['value'] or ''}`"

    return _FLAG.sub(respelt, message)
