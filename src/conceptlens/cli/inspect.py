"""The commands that print what a study holds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.apply import with_model_again
from conceptlens.cli.options import Json, Layer, StudyPath, names, numbers, option_group
from conceptlens.cli.output import print_json, print_table, print_text, show
from conceptlens.cli.readable import breakdown_lines, layer_lines
from conceptlens.errors import ConceptLensError
from conceptlens.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.api.study import Study

commands = typer.Typer()

SHOWN_PAIRS = 30

Top = Annotated[int, Option(min=1, help="How many samples to list.")]
Concept = Annotated[str | None, Option(help="Only this concept.")]


def _study_options(
    distance: Annotated[str, Option(help="cosine or euclidean.")] = "cosine",
    exclude_same_image: Annotated[
        bool | None,
        Option(
            "--exclude-same-image/--include-same-image",
            help="Leave out neighbours from a sample's own image. Default: in per-instance studies.",
            show_default=False,
        ),
    ] = None,
) -> dict[str, Any]:
    return {"distance": distance, "exclude_same_image": exclude_same_image}


with_study_options = option_group("study_options", _study_options)


def _open(path: Path, **options: Any) -> Study:
    from conceptlens.api.study import Study

    return Study(path, **options)


def _show_samples(table: DataFrame, as_json: bool, title: str, nothing: str) -> None:
    if table.empty:
        note(nothing)
    if as_json:
        print_json(table)
    elif not table.empty:
        constant = [name for name in ("row", "other_row", "layer") if name in table]
        print_table(table.drop(columns=constant), title)


@commands.command()
@with_study_options
def metrics(
    study: StudyPath,
    study_options: dict[str, Any],
    by: Annotated[str, Option(help="A line for each layer, concept, supercategory, pair or k.")] = "layer",
    layer: Annotated[str | None, Option(help="Only this layer. Default: all, or with --by the best.")] = None,
    k: Annotated[int, Option("--k", "-k", help="Neighbours in precision@k and AP@k.")] = 5,
    as_json: Json = False,
) -> None:
    """Fit IoU, precision@k, purity, separation and overlap, each beside its control."""
    from conceptlens.analysis.analyse import notes

    opened = _open(study, k=k, **study_options)
    table = opened.metrics(by, layer)
    if as_json:
        print_json(table)
    elif by == "layer":
        print_table(layer_lines(table), f"Layers, by {opened.options.distance} distance")
    elif not table.empty:
        shown = table.head(SHOWN_PAIRS) if by == "pair" else table
        print_table(
            breakdown_lines(shown, by), f"{table['layer'].iat[0]}, by {opened.options.distance} distance"
        )
        note(f"--json has {'more columns' if len(shown) == len(table) else f'all {len(table):,} pairs'}.")
    if table.empty:
        note(
            "The labels have no supercategories."
            if by == "supercategory"
            else "There is no pair of concepts."
        )
    for line in notes(opened.spaces, layer):
        note(line)


@commands.command()
@with_study_options
def outliers(
    study: StudyPath,
    study_options: dict[str, Any],
    concept: Concept = None,
    layer: Layer = None,
    method: Annotated[str, Option(help="By cumulative distance, or by mixture likelihood.")] = "distance",
    top: Top = 20,
    as_json: Json = False,
) -> None:
    """The samples that are most unusual for their concept."""
    opened = _open(study, **study_options)
    table = opened.outliers(concept, layer, method=method, top=top)
    title = f"Outliers in {opened.spaces[layer].layer}, by {method} ({opened.options.distance})"
    nothing = "No concept here has enough usable samples for an outlier."
    _show_samples(table if as_json else table.drop(columns="distance"), as_json, title, nothing)


@commands.command()
def suspects(
    study: StudyPath,
    concept: Concept = None,
    layer: Layer = None,
    top: Top = 20,
    twice: Annotated[bool, Option("--twice", help="List the regions that have two labels instead.")] = False,
    as_json: Json = False,
) -> None:
    """Labels that are probably wrong, with a suggested label."""
    opened = _open(study)
    doubles = opened.labelled_twice(concept)
    if twice:
        if len(doubles) > top:
            note(f"These are {top} of {len(doubles):,}. --top lists more.")
        _show_samples(doubles.head(top), as_json, "Regions labelled twice", "No region is labelled twice.")
        return
    table = opened.suspects(concept, layer, top=top)
    title = f"Suspect labels in {opened.spaces[layer].layer}: above 0, the suggested concept fits better"
    _show_samples(
        table, as_json, title, "A label can be judged only with two concepts, and two samples of its own."
    )
    if len(doubles):
        note(f"Regions labelled as two concepts: {len(doubles):,}. --twice lists them.")


@commands.command()
@with_model_again
@with_study_options
def similar(
    study: StudyPath,
    image: Annotated[str, Argument(metavar="IMAGE", help="An image's name in the study, or an image file.")],
    study_options: dict[str, Any],
    again: dict[str, Any],
    concept: Annotated[str | None, Argument(metavar="CONCEPT", help="The sample's concept.")] = None,
    layer: Layer = None,
    top: Top = 10,
    annotation: Annotated[
        str | None, Option(help="The object's annotation id. Default: the largest.")
    ] = None,
    mask: Annotated[Path | None, Option(help="A picture that marks the object, for any image.")] = None,
    box: Annotated[str | None, Option(help="The object as x0,y0,x1,y1 in pixels, for any image.")] = None,
    as_json: Json = False,
) -> None:
    """The samples that the model sees as most like one object."""
    opened = _open(study, **study_options)
    corners = numbers(box, "--box")
    table = opened.similar(
        image, concept, layer, top=top, annotation=annotation, mask=mask, box=corners, **again
    )
    title = f"Nearest in {opened.spaces[layer].layer}, by {opened.options.distance} distance"
    _show_samples(table, as_json, title, "The study has no other usable sample.")


@commands.command()
@with_study_options
def clusters(
    study: StudyPath,
    study_options: dict[str, Any],
    concepts: Annotated[
        str | None, Option(help="Only these, as a,b. One concept is cut automatically.")
    ] = None,
    layer: Layer = None,
    method: Annotated[str, Option(help="ward, complete, mixture or nmf.")] = "ward",
    count: Annotated[int | None, Option(help="Cut into this many clusters.")] = None,
    height: Annotated[float | None, Option(help="Cut the tree at this distance.")] = None,
    members: Annotated[bool, Option("--members", help="List each sample's cluster.")] = False,
    sub_concepts: Annotated[
        bool, Option("--sub-concepts", help="List every concept's sub-concepts.")
    ] = False,
    agreement: Annotated[bool, Option("--agreement", help="Compare the four methods.")] = False,
    as_json: Json = False,
) -> None:
    """Cluster the LoCEs: mixed concepts by purity, or one concept into sub-concepts."""
    if members + sub_concepts + agreement > 1:
        raise ConceptLensError("Choose one of --members, --sub-concepts and --agreement.")
    if (sub_concepts or agreement) and (method != "ward" or height is not None):
        raise ConceptLensError("--method and --height do not go with --sub-concepts or --agreement.")
    if sub_concepts and count is not None:
        raise ConceptLensError(
            "--sub-concepts chooses the count. For a --count, name one concept in --concepts."
        )
    opened, chosen = _open(study, **study_options), names(concepts)
    where = f"in {opened.spaces[layer].layer}"
    if agreement:
        show(
            opened.agreement(chosen, layer, count=count),
            as_json,
            f"Agreement {where}: 0 by chance, 1 at most",
        )
    elif sub_concepts:
        table = opened.sub_concepts(chosen, layer)
        _show_samples(
            table if as_json else table.drop(columns="rows"),
            as_json,
            f"Sub-concepts {where}",
            "No concept splits.",
        )
    else:
        found = opened.clusters(chosen, layer, method=method, count=count, height=height)
        title = f"Clusters {where} ({method}, {found.cut} cut, {opened.options.distance} distance)"
        _show_samples(found.samples if members else found.table, as_json, title, "")
        if not as_json and found.purity.control < 1:
            print_text("Purity {:.2f} ({:.2f} to {:.2f}); with shuffled labels {:.2f}".format(*found.purity))
