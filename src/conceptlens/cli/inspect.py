"""The commands that print what a study's layers hold."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Concept, Json, Layer, StudyPath, Top, parsed, with_options
from conceptlens.cli.output import print_json, print_table, print_text, show, show_samples, with_ids
from conceptlens.cli.panels import INSPECT
from conceptlens.cli.readable import breakdown_lines, layer_lines
from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import pick, split_names, split_numbers
from conceptlens.options.model import ReopenOptions
from conceptlens.options.report import AnalysisOptions, DistanceOptions, SimilarOptions
from conceptlens.progress import note

commands = typer.Typer()

SHOWN_PAIRS = 30


@commands.command(rich_help_panel=INSPECT)
@with_options
def metrics(
    study: StudyPath,
    by: Annotated[str, Option(help="A line for each layer, concept, supercategory, pair or k.")] = "layer",
    layer: Annotated[str | None, Option(help="Only this layer. Default: all, or with --by the best.")] = None,
    as_json: Json = False,
    **options: Unpack[AnalysisOptions],
) -> None:
    """Fit IoU, precision@k, purity, separation and overlap, each beside its control."""
    from conceptlens.analysis.analyse import notes

    opened = cl.open_study(study, **options)
    table = opened.metrics(by, layer)
    if as_json:
        print_json(with_ids(table, opened.folder))
    elif by == "layer":
        print_table(layer_lines(table), f"Layers, by {opened.spaces.distance} distance")
    elif not table.empty:
        shown = table.head(SHOWN_PAIRS) if by == "pair" else table
        print_table(
            breakdown_lines(shown, by), f"{table['layer'].iat[0]}, by {opened.spaces.distance} distance"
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


@commands.command(rich_help_panel=INSPECT)
@with_options
def outliers(
    study: StudyPath,
    concept: Concept = None,
    layer: Layer = None,
    method: Annotated[str, Option(help="By cumulative distance, or by mixture likelihood.")] = "distance",
    top: Top = 20,
    as_json: Json = False,
    **options: Unpack[DistanceOptions],
) -> None:
    """The samples that are most unusual for their concept."""
    opened = cl.open_study(study, **options)
    table = opened.outliers(concept, layer, method=method, top=top)
    title = f"Outliers in {opened.spaces[layer].layer}, by {method} ({opened.spaces.distance})"
    nothing = "No concept here has enough usable samples for an outlier."
    show_samples(table if as_json else table.drop(columns="distance"), opened.folder, as_json, title, nothing)


@commands.command(rich_help_panel=INSPECT)
@with_options
def similar(
    study: StudyPath,
    image: Annotated[
        str,
        Argument(
            metavar="IMAGE", help="An image's name in the study, an image file, or with --slice a folder."
        ),
    ],
    concept: Annotated[str | None, Argument(metavar="CONCEPT", help="The sample's concept.")] = None,
    layer: Layer = None,
    top: Top = 10,
    annotation: Annotated[
        str | None, Option(help="The object's annotation id. Default: the largest.")
    ] = None,
    mask: Annotated[Path | None, Option(help="A picture that marks the object, for any image.")] = None,
    box: Annotated[str | None, Option(help="The object as x0,y0,x1,y1 in pixels, for any image.")] = None,
    slice: Annotated[
        str | None,
        Option(help="Rank the folder's images by this weak spot: its id, its place or its query file."),
    ] = None,
    as_json: Json = False,
    **options: Unpack[SimilarOptions],
) -> None:
    """The samples that the model sees as most like one object, or the new images that hold a weak spot."""
    opened = cl.open_study(study, **pick(options, DistanceOptions))
    if slice is not None:
        if concept or layer or annotation or mask or box:
            raise ConceptLensError("--slice takes only a folder of images, and no concept, layer or object.")
        show(opened.similar_images(image, slice, top=top, **pick(options, ReopenOptions)), as_json)
        return
    corners = parsed(split_numbers, box, "--box")
    table = opened.similar(
        image,
        concept,
        layer,
        top=top,
        annotation=annotation,
        mask=mask,
        box=corners,
        **pick(options, ReopenOptions),
    )
    title = f"Nearest in {opened.spaces[layer].layer}, by {opened.spaces.distance} distance"
    show_samples(table, opened.folder, as_json, title, "The study has no other usable sample.")


@commands.command(rich_help_panel=INSPECT)
@with_options
def clusters(
    study: StudyPath,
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
    **options: Unpack[DistanceOptions],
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
    opened, chosen = cl.open_study(study, **options), split_names(concepts)
    where = f"in {opened.spaces[layer].layer}"
    if agreement:
        show(
            opened.agreement(chosen, layer, count=count),
            as_json,
            f"Agreement {where}: 0 by chance, 1 at most",
        )
    elif sub_concepts:
        table = opened.sub_concepts(chosen, layer)
        show_samples(
            table,
            opened.folder,
            as_json,
            f"Sub-concepts {where}",
            "No concept splits.",
        )
    else:
        found = opened.clusters(chosen, layer, method=method, count=count, height=height)
        title = f"Clusters {where} ({method}, {found.cut} cut, {opened.spaces.distance} distance)"
        show_samples(found.samples if members else found.table, opened.folder, as_json, title, "")
        if not as_json and found.purity.control < 1:
            print_text("Purity {:.2f} ({:.2f} to {:.2f}); with shuffled labels {:.2f}".format(*found.purity))
