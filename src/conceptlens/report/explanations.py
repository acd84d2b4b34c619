"""What the drawer shows of the errors that `explain` has explained. `static/study/reasons.js` reads it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from conceptlens.data.dataset import Unusable
from conceptlens.findings.results import Results
from conceptlens.naming.crops import Crop
from conceptlens.report.page import thumbnail
from conceptlens.store.explanations import error_key, read_errors
from conceptlens.store.folder import StudyFolder

SIDE = 72


def explained_errors(results: Results, pictured: Collection[int]) -> dict[str, Any] | None:
    """Those that are still the same errors, by their sample's row."""
    stored = read_errors(results.folder.path)
    if stored is None or results.evaluation is None:
        return None
    objects = results.evaluation.objects
    errors = {
        line.row: stored.errors[key]
        for line in objects[objects["missed"] & objects["row"].isin(list(pictured))].itertuples()
        if (key := error_key(line.key, line.taken_for)) in stored.errors
    }
    used = {str(reason["concept"]) for error in errors.values() for reason in error["reasons"]}
    concepts = {
        number: {"name": concept["name"], "crops": list(_pictures(results.folder, concept["crops"]))}
        for number, concept in stored.concepts.items()
        if number in used
    }
    return {"layer": stored.layer, "errors": errors, "concepts": concepts}


def _pictures(folder: StudyFolder, crops: list[list[Any]]) -> Iterator[str]:
    """A crop whose image is gone or has changed is left out."""
    for digest, *box in crops:
        for line in folder.images[folder.images["digest"] == digest].head(1).itertuples():
            with suppress(Unusable):
                yield thumbnail(Crop(folder.image_file(line), tuple(box)).read(SIDE), SIDE)
