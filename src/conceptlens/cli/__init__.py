"""The `conceptlens` command. Each subcommand is a thin shell over a public function.

Nothing heavy is imported before a command runs, so that `--help` answers at once.
"""

import atexit
import errno
import gc
import sys

import typer

from conceptlens.cli import apply, check, compare, describe, discover, export, fit, inspect, layers, search
from conceptlens.errors import ConceptLensError
from conceptlens.progress import note

app = typer.Typer(
    help="Shows what a vision network has learned, what it confuses and where it fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (fit, check, layers, inspect, search, compare, export, apply, discover, describe):
    app.add_typer(module.commands)


def main() -> None:
    # The libraries' many objects are never garbage. Searching them all, during the imports and again
    # at the end, took over a third of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="conceptlens")
    except (ConceptLensError, OSError) as error:
        note(f"Error: {error}")
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            note("The disk is full. Finished work is kept: free some space, and run the same command again.")
        sys.exit(2)
