"""The commands that run a study's model again, and the context scores."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Concepts, Json, Layer, Overwrite, Seed, StudyPath, parsed, with_options
from conceptlens.cli.output import print_json, print_table, print_text, show
from conceptlens.cli.panels import INSPECT, PAPER
from conceptlens.options.declare import split_names, split_numbers
from conceptlens.options.model import ReopenOptions

commands = typer.Typer()


@commands.command(rich_help_panel=INSPECT)
@with_options
def segment(
    study: StudyPath,
    image: Annotated[Path, Argument(help="Any image.")],
    layer: Layer = None,
    concepts: Concepts = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Draw the masks into this PNG file.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Unpack[ReopenOptions],
) -> None:
    """Apply concept and sub-concept vectors to a new image."""
    from conceptlens.data import masks

    found = cl.open_study(study).segment(
        image, layer, concepts=split_names(concepts), picture=out, overwrite=overwrite, **options
    )
    if json:
        rles = map(masks.encode, found["mask"])
        rows = found.astype(object).where(found.notna(), None)
        print_json(
            rows.assign(mask=[{"size": rle["size"], "counts": rle["counts"].decode()} for rle in rles])
        )
        return
    present = found[found["present"]]
    if len(present):
        print_table(present.drop(columns=["present", "mask"]).astype(object).where(present.notna(), None))
    absent = found["concept"].nunique() - present["concept"].nunique()
    print_text(f"{absent} of {found['concept'].nunique()} concepts are absent.")


@commands.command(rich_help_panel=PAPER)
@with_options
def baselines(
    study: StudyPath,
    layer: Layer = None,
    test_share: Annotated[float, Option(help="The share of the images that is held out.")] = 0.3,
    by: Annotated[str | None, Option(help="Split the results by concept or supercategory.")] = None,
    seed: Seed = 0,
    json: Json = False,
    **options: Unpack[ReopenOptions],
) -> None:
    """Compare the centroids of LoCEs with Net2Vec and NetDissect, on held-out images."""
    show(cl.open_study(study).baselines(layer, test_share=test_share, by=by, seed=seed, **options), json)


@commands.command(rich_help_panel=PAPER)
@with_options
def robustness(
    study: StudyPath,
    gaussian: Annotated[str | None, Option(help="σ as shares of 255. Default: 0.01,0.03,0.05,0.1.")] = None,
    salt_and_pepper: Annotated[
        str | None, Option(help="Shares of the pixels. Default: 0.001,0.0025,0.005,0.01.")
    ] = None,
    images: Annotated[int, Option(min=1, help="The size of the seeded sample of images.")] = 50,
    seed: Seed = 0,
    json: Json = False,
    **options: Unpack[ReopenOptions],
) -> None:
    """Measure how much the LoCEs change under noise. Naming one kind of noise leaves out the other."""
    levels = {
        "gaussian": parsed(split_numbers, gaussian, "--gaussian"),
        "salt_and_pepper": parsed(split_numbers, salt_and_pepper, "--salt-and-pepper"),
    }
    show(cl.open_study(study).robustness(images=images, seed=seed, **levels, **options), json)


@commands.command(rich_help_panel=PAPER)
def context(study: StudyPath, layer: Layer = None, json: Json = False) -> None:
    """In a context-free study: how much the model leans on each concept's surroundings."""
    show(cl.open_study(study).context(layer), json)
