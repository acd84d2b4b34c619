"""The report of a discovered dictionary: its concepts' crops, and what each class rests on."""

from collections.abc import Sequence
from itertools import groupby, islice
from pathlib import Path

from conceptlens.naming.description import Description
from conceptlens.outputs import Output
from conceptlens.report.descriptions import shown
from conceptlens.report.page import write_page
from conceptlens.report.privacy import without_folders
from conceptlens.stats.significance import ENOUGH
from conceptlens.store.discovery import DictionaryRecord

CLASSES, PER_CLASS = 50, 3


def write_dictionary_report(
    record: DictionaryRecord, descriptions: Sequence[Description], output: Output, names_missing: str | None
) -> Path:
    classes = [
        list(islice(lines, PER_CLASS))
        for _, lines in groupby(record.attribution, lambda line: line["target"])
    ]
    return write_page(
        "dictionary.html",
        output,
        record=record,
        model=without_folders(record.model.name),
        concepts=[
            shown(each) | {"number": number, "label": each.common or f"concept {number}"}
            for number, each in enumerate(descriptions)
        ],
        classes=classes[:CLASSES],
        class_count=len(classes),
        enough=ENOUGH,
        notes=[without_folders(note) for note in [names_missing, *record.notes] if note],
    )
