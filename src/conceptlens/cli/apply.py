"""The commands that run a study's model again, and the context scores."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.options import Device, Json, Layer, Seed, StudyPath, names, numbers, option_group
from conceptlens.cli.output import print_json, print_table, print_text, show

commands = typer.Typer()


def _again_options(
    model: Annotated[str | None, Option(help="The model, if the study cannot load it itself.")] = None,
    weights: Annotated[Path | None, Option(help="Its checkpoint, if that has moved.")] = None,
    device: Device = None,
) -> dict[str, Any]:
    return locals()


with_model_again = option_group("again", _again_options)


@commands.command()
@with_model_again
def segment(
    study: StudyPath,
    image: Annotated[Path, Argument(help="Any image.")],
    again: dict[str, Any],
    layer: Layer = None,
    concepts: Annotated[str | None, Option(help="Only these: a,b. Default: all.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Draw the masks into this PNG file.")] = None,
    json: Json = False,
) -> None:
    """Apply concept and sub-concept vectors to a new image."""
    from conceptlens.api.study import Study
    from conceptlens.data import masks

    found = Study(study).segment(image, layer, concepts=names(concepts), picture=out, **again)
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


@commands.command()
@with_model_again
def baselines(
    study: StudyPath,
    again: dict[str, Any],
    layer: Layer = None,
    test_share: Annotated[float, Option(help="The share of the images that is held out.")] = 0.3,
    by: Annotated[str | None, Option(help="Split the results by concept or supercategory.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Compare the centroids of LoCEs with Net2Vec and NetDissect, on held-out images."""
    from conceptlens.api.study import Study

    show(Study(study).baselines(layer, test_share=test_share, by=by, seed=seed, **again), json)


@commands.command()
@with_model_again
def robustness(
    study: StudyPath,
    again: dict[str, Any],
    gaussian: Annotated[str | None, Option(help="σ as shares of 255. Default: 0.01,0.03,0.05,0.1.")] = None,
    salt_and_pepper: Annotated[
        str | None, Option(help="Shares of the pixels. Default: 0.001,0.0025,0.005,0.01.")
    ] = None,
    images: Annotated[int, Option(min=1, help="The size of the seeded sample of images.")] = 50,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Measure how much the LoCEs change under noise. Naming one kind of noise leaves out the other."""
    from conceptlens.api.study import Study

    levels = {
        "gaussian": numbers(gaussian, "--gaussian"),
        "salt_and_pepper": numbers(salt_and_pepper, "--salt-and-pepper"),
    }
    show(Study(study).robustness(images=images, seed=seed, **levels, **again), json)


@commands.command()
def context(study: StudyPath, layer: Layer = None, json: Json = False) -> None:
    """In a context-free study: how much the model leans on each concept's surroundings."""
    from conceptlens.api.study import Study

    show(Study(study).context(layer), json)
