"""The commands `discover` and `cavs`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Model, ModelLayer, Out, Overwrite, Seed, with_options
from conceptlens.cli.output import print_json, print_table, print_text, show
from conceptlens.cli.panels import DISCOVER
from conceptlens.options.concepts import CavOptions, DiscoverOptions
from conceptlens.progress import note

commands = typer.Typer()

SHOWN_CLASSES = 20


@commands.command(rich_help_panel=DISCOVER)
@with_options
def discover(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Class folders, or unlabelled images.")],
    layer: ModelLayer,
    out: Out,
    as_json: Json = False,
    **options: Unpack[DiscoverOptions],
) -> None:
    """Find, rank and name the concepts that a model uses, without masks."""
    found = cl.discover(model, folder, out, layer=layer, **options)
    if as_json:
        print_json(found.summary())
    else:
        concepts, by_class = found.concepts(), found.classes()
        print_table(
            concepts if concepts["top"].any() else concepts.drop(columns=["common", "top"]), "Concepts"
        )
        if len(by_class):
            sizes = "images" if "images" in by_class else "test_images"
            largest = by_class.nlargest(SHOWN_CLASSES, sizes).sort_index()
            largest = largest.rename(columns={"test_images": "held_out_images"})
            print_table(largest, "Classes" if len(largest) == len(by_class) else "The largest classes")
        print_text(str(found))
    note(f"The report is in {found.report}")


@commands.command(rich_help_panel=DISCOVER)
@with_options
def cavs(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A subfolder of examples for each concept.")],
    layer: ModelLayer,
    out: Annotated[Path, Option("--out", "-o", help="The .npy file, with one CAV a row.")],
    negatives: Annotated[
        Path | None, Option(help="Images without the concepts. Default: the other concepts' images.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Unpack[CavOptions],
) -> None:
    """Train one CAV for each folder of example images, for `describe`."""
    found = cl.cavs(
        model, folder, out, layer=layer, negatives=negatives, seed=seed, overwrite=overwrite, **options
    )
    show(found.table(), as_json)
    note(f"The vectors are in {out}")
