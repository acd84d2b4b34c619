"""The `conceptlens` command. Each subcommand is a thin shell over a public function.

Nothing heavy is imported before a command runs, so that `--help` answers at once.
"""

import atexit
import errno
import gc
import io
import sys
import traceback
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from conceptlens.cli.panels import PANELS
from conceptlens.errors import ConceptLensError
from conceptlens.options.spelling import ON_COMMAND_LINE
from conceptlens.progress import note

# Each of these modules has `commands`.
MODULES = (
    "fit",
    "errors",
    "check",
    "weak_spots",
    "shortcuts",
    "compare",
    "suspects",
    "fix",
    "layers",
    "inspect",
    "search",
    "export",
    "apply",
    "attribution",
    "discover",
    "describe",
)
# Exit code 1 is kept for a regression that `compare` finds.
USER_MISTAKE, OWN_FAULT = 2, 3

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.registered_commands = sorted(
    (each for name in MODULES for each in import_module(f"{__name__}.{name}").commands.registered_commands),
    key=lambda command: PANELS.index(command.rich_help_panel),
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"conceptlens {version('conceptlens')}")
        raise typer.Exit


@app.callback()
def conceptlens(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Shows where a vision model fails, why, and which labels are wrong."""


def main() -> None:
    # The libraries' many objects are never garbage. Searching them all, during the imports and again
    # at the end, took over a third of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # Redirected output would get the system's encoding, which on Windows lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    before = ON_COMMAND_LINE.set(True)
    try:
        app(prog_name="conceptlens")
    except (ConceptLensError, OSError) as error:
        note(f"Error: {error}")
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            note("The disk is full. Finished work is kept: free some space, and run the same command again.")
        sys.exit(USER_MISTAKE)
    except Exception:
        traceback.print_exc()
        sys.exit(OWN_FAULT)
    finally:
        ON_COMMAND_LINE.reset(before)
