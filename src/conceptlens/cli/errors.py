"""The command that says what the model gets wrong."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import Json, StudyPath, with_options
from conceptlens.cli.output import print_json, print_table, print_text, with_ids
from conceptlens.cli.panels import MAIN
from conceptlens.options.predictions import ErrorOptions
from conceptlens.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.failures.evaluation import Evaluation

commands = typer.Typer()


class Listing(StrEnum):
    missed = "missed"
    false_detections = "false-detections"


@commands.command(rich_help_panel=MAIN)
@with_options
def errors(
    study: StudyPath,
    listing: Annotated[
        Listing | None, Option("--list", help="List the objects that are not found, or the false detections.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many lines a table has. JSON has them all.")] = 20,
    as_json: Json = False,
    **options: Unpack[ErrorOptions],
) -> None:
    """The model's score, by concept and by kind of error."""
    opened = cl.open_study(study)
    evaluation = opened.evaluation(**options)
    for line in evaluation.notes:
        note(line)
    if listing is None and as_json:
        print_json(_summary(evaluation))
    elif listing is None:
        _print_summary(evaluation, top)
    else:
        objects = evaluation.objects[evaluation.objects["missed"]].drop(columns=["key", "missed"])
        table = objects if listing == Listing.missed else evaluation.false_detections
        if as_json:
            print_json(with_ids(table, opened.folder))
        else:
            shown = table.filter(
                ["image", "concept", "annotation_id", "error", "taken_for", "on", "score", "iou"]
            )
            _print_first(shown.dropna(axis=1, how="all"), top, listing.replace("-", " ").capitalize())


def _summary(evaluation: "Evaluation") -> dict[str, Any]:
    return {
        "task": evaluation.task,
        "metric": evaluation.metric,
        "value": evaluation.value,
        "ap50": evaluation.ap50,
        "min_score": evaluation.min_score,
        "source": evaluation.source,
        "images": len(evaluation.images),
        "objects": len(evaluation.objects),
        "splits": [vars(each) for each in evaluation.splits],
        "kinds": evaluation.kinds,
        "concepts": evaluation.concepts,
        "confusions": evaluation.confusions,
        "notes": evaluation.notes,
    }


def _print_summary(evaluation: "Evaluation", top: int) -> None:
    from conceptlens.failures.wording import TASKS
    from conceptlens.wording import counted

    words = TASKS[evaluation.task]
    print_text(f"{evaluation.metric} {evaluation.value:.3f} on {counted(len(evaluation.images), 'image')}")
    for each in evaluation.splits:
        print_text(f"  {each.value:.3f} on the {counted(each.images, 'image')} of {each.split}")
    print_text("")
    concepts = evaluation.concepts.rename(columns={"value": words.concept_score})
    if evaluation.task == "detection":
        title = f"What each kind of error costs of the AP at IoU 0.5, which is {evaluation.ap50:.3f}"
        print_table(evaluation.kinds.sort_values("cost", ascending=False), title)
    else:
        concepts = concepts.drop(columns="false_detections")
    _print_first(concepts, top, "Concepts, the worst first")
    _print_first(evaluation.confusions, top, f"Confusions, in {words.unit}s")


def _print_first(table: "DataFrame", top: int, title: str) -> None:
    if table.empty:
        print_text(f"{title}: none.")
    else:
        print_table(
            table.head(top),
            f"{title} ({top} of {len(table):,}; --top lists more)" if len(table) > top else title,
        )
