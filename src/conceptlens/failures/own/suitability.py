"""Whether a model's outputs can be judged against the labels, as far as that shows without running it."""

from conceptlens.data.canvas import VOID
from conceptlens.data.class_lists import ClassList
from conceptlens.data.id_maps import role
from conceptlens.failures import pairing
from conceptlens.failures.pairing import NAME_THEM, Pairing
from conceptlens.failures.truth import Truth
from conceptlens.store.predictions import OutputHeader
from conceptlens.wording import listing

FROM_A_FILE = "Give its predictions as a file with --predictions."
MODELS = {"classification": "a classifier", "segmentation": "a segmenter", "detection": "a detector"}


def named_classes(truth: Truth, header: OutputHeader, classes: ClassList | None) -> Pairing | None:
    """By the user's names, or else the model's. None if there are neither."""
    names = classes.categories if classes else dict(enumerate(header.class_names or []))
    return (
        pairing.by_name(truth.concepts, {id: name.strip() or "unnamed" for id, name in names.items()})
        if names
        else None
    )


def possible_numberings(truth: Truth, header: OutputHeader) -> list[Pairing]:
    """Those that fit the number of outputs, with one to spare for void. A detector's number says little."""

    def fits(way: Pairing) -> bool:
        numbers = [id for id in way.names if isinstance(id, int)]
        if not numbers or header.class_count is None or header.task == "detection":
            return bool(numbers)
        needed = max((id for id in numbers if way.names[id] in truth.labelled), default=0) + 1
        return needed <= header.class_count <= max(numbers) + 2

    return list(filter(fits, pairing.numberings(truth)))


def obstacle(truth: Truth, header: OutputHeader, classes: ClassList | None, asked: bool) -> str | None:
    """Why the outputs cannot be judged, and what to do. More is tried if the user `asked` for them."""
    if header.task is None:
        return f"The model returns neither classes, masks nor detections. {FROM_A_FILE}"
    if labels := _unfit_labels(truth, header.task, asked):
        return (
            f"The model's output is that of {MODELS[header.task]}, and the labels are {labels}. If another "
            "model predicts these labels, give its predictions as a file with --predictions."
        )
    count = header.class_count
    if classes and count is not None and not _list_fits(classes, count):
        return f"--classes names {len(classes.names)} classes, and the model has {count} outputs. {NAME_THEM}"
    named = named_classes(truth, header, classes)
    if named is None:
        if possible_numberings(truth, header):
            return None
        return f"The model's {count} outputs have no names, and do not fit the labels' concepts. {NAME_THEM}"
    known = truth.regions["concept"].isin(named.concepts)
    if not known.any():
        return (
            f"The model's classes ({listing(list(named.names.values()))}) are none of the study's concepts "
            f"({listing(sorted(truth.labelled))}). {NAME_THEM}"
        )
    shared = named.concepts & truth.labelled
    if not asked and known.mean() < 0.5 and 2 * len(shared) < len(truth.labelled):
        return (
            f"Of {len(truth.labelled)} concepts, the model has classes for only {listing(sorted(shared))}. "
            "--predictions model judges it on those."
        )
    return None


def _unfit_labels(truth: Truth, task: str, asked: bool) -> str | None:
    """What the labels are, if such a model cannot be judged on them."""
    if truth.kind == "classes":
        return None if task == "classification" else "classes of whole images"
    if task == "classification":
        return "boxes or masks"
    if task == "segmentation":
        return "boxes" if truth.regions["from_box"].all() else None
    return "masks of whole classes" if truth.kind == "semantic" and not asked else None


def _list_fits(classes: ClassList, count: int) -> bool:
    """A list without ids must name every output, or all names could be one place off. Void may come last."""
    if classes.by_place:
        return len(classes.names) == count or (
            len(classes.names) == count + 1 and role(classes.names.get(count, "")) == VOID
        )
    return min(classes.names) < count
