"""`conceptlens discover` and `conceptlens cavs`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.describe import EncoderName, VocabularyFile
from conceptlens.cli.model_options import with_model_options
from conceptlens.cli.options import Json, Model, Out, Seed, numbers, option_group
from conceptlens.cli.output import print_json, print_table, print_text, show
from conceptlens.progress import note

commands = typer.Typer()

SHOWN_CLASSES = 20
ModelLayer = Annotated[str, Option(help="A name that `conceptlens layers` lists.")]


def _search(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Search")


def _search_options(
    counts: Annotated[str | None, _search("Numbers of concepts to try, as 10,20.")] = None,
    thresholds: Annotated[str | None, _search("Cosine thresholds β to try.")] = None,
    closeness: Annotated[
        str | None, _search("Weights λ₁ to try: they pull concepts to real patches.")
    ] = None,
    separation: Annotated[str | None, _search("Weights λ₂ to try: they push concepts apart.")] = None,
    steps: Annotated[int | None, _search("Training steps. Default: 40 to 300, by their cost.")] = None,
    subsets: Annotated[int | None, _search("Subsets per image in ConceptSHAP. Default: up to 1024.")] = None,
    max_images: Annotated[int | None, _search("Images to use. Default: up to 5000, by their cost.")] = None,
    refit: Annotated[
        bool, _search("Train a decoder for every subset in ConceptSHAP. Slow.", "--refit")
    ] = False,
) -> dict[str, Any]:
    lists = {"counts": counts, "thresholds": thresholds, "closeness": closeness, "separation": separation}
    effort = {"steps": steps, "subsets": subsets, "max_images": max_images, "refit": refit}
    return {name: numbers(text, f"--{name}") for name, text in lists.items()} | effort


@commands.command()
@with_model_options
@option_group("search_options", _search_options)
def discover(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Class folders, or unlabelled images.")],
    layer: ModelLayer,
    out: Out,
    model_options: dict[str, Any],
    search_options: dict[str, Any],
    classes: Annotated[
        Path | None, Option(help='Which logit is which: one name a line, or JSON such as {"cat": 3}.')
    ] = None,
    unlabelled: Annotated[bool, Option("--unlabelled", help="The subfolders are no classes.")] = False,
    probe: Annotated[Path | None, Option(help="Other images to name the concepts from.")] = None,
    names: Annotated[bool, Option(help="Name the concepts.")] = True,
    strategy: Annotated[str, Option(help="How crops are chosen: mean, max or mean-max.")] = "mean-max",
    crops: Annotated[
        int | None, Option(min=1, help="Crops to name a concept from. Default: up to 32.")
    ] = None,
    vocabulary: VocabularyFile = None,
    encoder: EncoderName = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace other concepts in the folder.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find, rank and name the concepts that a classifier uses, without masks."""
    from conceptlens.api.discover import discover

    found = discover(
        model,
        folder,
        out,
        layer=layer,
        classes=classes,
        unlabelled=unlabelled,
        probe=probe,
        names=names,
        strategy=strategy,
        crops=crops,
        vocabulary=vocabulary,
        encoder=encoder,
        overwrite=overwrite,
        seed=seed,
        **search_options,
        **model_options,
    )
    if as_json:
        print_json(found.summary())
    else:
        concepts, by_class = found.concepts(), found.classes()
        print_table(
            concepts if concepts["top"].any() else concepts.drop(columns=["common", "top"]), "Concepts"
        )
        largest = by_class.nlargest(SHOWN_CLASSES, "test_images").sort_index()
        print_table(largest, "Classes" if len(largest) == len(by_class) else "The largest classes")
        print_text(str(found))
    note(f"The report is in {found.report}")


@commands.command()
@with_model_options
def cavs(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A subfolder of examples for each concept.")],
    layer: ModelLayer,
    out: Annotated[Path, Option("--out", "-o", help="The .npy file, with one CAV a row.")],
    model_options: dict[str, Any],
    negatives: Annotated[
        Path | None, Option(help="Images without the concepts. Default: the other concepts' images.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train one CAV for each folder of example images, for `describe`."""
    from conceptlens.api.discover import cavs

    show(
        cavs(model, folder, out, layer=layer, negatives=negatives, seed=seed, **model_options).table(),
        as_json,
    )
    note(f"The vectors are in {out}")
