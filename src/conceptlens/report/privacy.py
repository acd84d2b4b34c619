"""A report gets mailed, so it names files without the folders they lie in."""

import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

_START = r"(?:(?<![\w/.<~-])/(?!/)|\b[A-Za-z]:[\\/]|\\\\)"
_FOLDERS = re.compile(_START + r"""(?:[^\s\\/'",;:]+(?: [^\s\\/'",;:]+){0,2}[\\/]+)+""")


def file_name(name: str) -> str:
    """`name`, or its last part if it is an absolute path of any system."""
    path = PureWindowsPath(name)
    return path.name if path.root else name


def without_folders(text: str, known: Iterable[Path] = ()) -> str:
    """Cuts each absolute path in a sentence to its last part. `known` paths may hold any character."""
    for path in sorted((path for path in known if len(path.parts) > 2), key=str, reverse=True):
        text = text.replace(str(path), f"/folder/{path.name}")
    return _FOLDERS.sub("", text)
