"""The report of `discover`: each class's most influential concepts, with crops, words and values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.naming.description import Description
from conceptlens.outputs import Output
from conceptlens.report.descriptions import shown
from conceptlens.report.page import write_page
from conceptlens.report.privacy import without_folders
from conceptlens.store.discovery import ClassResult, Record

FEWEST_HELD_OUT = 5  # images of a class, below which its figures are rough
LEAST_SHOWN = 12  # classes. The largest rough ones make up the number
PER_CLASS = 3
CROPS = 8


def write_report(
    record: Record, descriptions: Sequence[Description], output: Output, names_missing: str | None = None
) -> Path:
    ranked = [each for each in record.classes if each.test_images >= FEWEST_HELD_OUT]
    largest = sorted(record.classes, key=lambda each: -each.test_images)
    classes = ranked + largest[len(ranked) : LEAST_SHOWN]
    cards = [_card(each, sum(each.test_images for each in record.classes)) for each in classes]
    concepts = [
        shown(description, CROPS)
        | {
            "number": number,
            "label": description.common or f"concept {number}",
            "shap": record.shap[number],
            "error": record.standard_error[number],
            "classes": _classes_of(number, cards),
        }
        for number, description in enumerate(descriptions)
    ]
    return write_page(
        "discovery.html",
        output,
        record=record,
        model=without_folders(record.model.name),
        verdict=_verdict(record),
        cards=cards,
        ranked=ranked,
        left_out=len(record.classes) - len(classes),
        fewest=FEWEST_HELD_OUT,
        concepts=concepts,
        longest=max(
            (each["value"] for card in cards for each in card["present"] + card["absent"]), default=1
        ),
        names_missing=names_missing and without_folders(names_missing),
        notes=[without_folders(note) for note in record.notes],
    )


def _card(result: ClassResult, test_images: int) -> dict[str, Any]:
    """Values are divided by the class's share of the images, so that they add up to its quality."""
    scale = test_images / result.test_images
    helping = [
        {
            "concept": concept,
            "value": scale * result.shap[concept],
            "error": scale * (result.standard_error[concept] or 0),
            "present": result.present[concept],
        }
        for concept in np.argsort(result.shap, kind="stable")[::-1].tolist()
        if result.shap[concept] > 0
    ]
    return {
        "result": result,
        "present": [each for each in helping if each["present"]][:PER_CLASS],
        "absent": [each for each in helping[:PER_CLASS] if not each["present"]],
    }


def _classes_of(concept: int, cards: list[dict[str, Any]]) -> list[ClassResult]:
    """The classes that show this concept among their most influential, the most influenced first."""
    found = [
        (each["value"], card["result"])
        for card in cards
        for each in card["present"]
        if each["concept"] == concept
    ]
    return [result for _, result in sorted(found, key=lambda pair: -pair[0])]


def _verdict(record: Record) -> str | None:
    """A warning where the headline figure says less than it seems to."""
    scores = record.scores
    low, high = scores.interval
    if scores.completeness < 0.7:
        return (
            "These concepts leave much of the model's accuracy unexplained, and the values below rank "
            "only what they do explain. A later layer, more concepts, more images or more steps usually "
            "explain more."
        )
    if scores.random_completeness >= low:
        return (
            "As many random directions keep about as much of the accuracy, so completeness alone does not "
            "show that these concepts are special. Judge them by their crops, or ask for fewer."
        )
    if high - low > 0.4:
        return "Few images were held out, so every figure here is rough. More images narrow the interval."
    return None
