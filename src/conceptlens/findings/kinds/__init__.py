"""A module for each kind of finding, with its rule, its sentence and its evidence, as `KIND`.

A statement needs enough samples and has to hold beyond doubt, after counting all that were looked at.
"""

from importlib import import_module

from conceptlens.findings.finding import Kind

# The modules, in the order of their findings in a report.
MODULES = (
    "score",
    "training_images",
    "shortcuts",
    "failing_concepts",
    "model_confusions",
    "weak_spots",
    "small_objects",
    "costliest_error",
    "false_detections",
    "no_structure",
    "copies_across_splits",
    "confusions",
    "misfitting_images",
    "missing_labels",
    "suspect_labels",
    "misplaced_labels",
    "spurious_labels",
    "labelled_twice",
    "disagreeing_copies",
    "disputed_labels",
    "sub_concepts",
    "size_splits",
    "weak_concepts",
    "best_layer",
    "worse_layers",
    "failed_fits",
)


def kinds() -> dict[str, Kind]:
    """By name, in that order."""
    found = (import_module(f"{__name__}.{module}").KIND for module in MODULES)
    return {kind.name: kind for kind in found}
