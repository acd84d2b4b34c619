"""Applies a reviewer's decisions to a study's labels, and writes the result as a new data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conceptlens.audit.decisions import Decision
from conceptlens.audit.labels_now import labels_now
from conceptlens.audit.planning import Plan, plan
from conceptlens.audit.rejected import remember
from conceptlens.data.writing import AS_COCO, own_writer, write_corrected
from conceptlens.data.writing.base import Originals, Writer
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import Output, OutputFolder
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder
from conceptlens.store.rejections import NAME as REJECTIONS
from conceptlens.wording import counted, joined, listing

_FILE_SUFFIXES = (".json", ".csv", ".tsv")


@dataclass(frozen=True)
class Fixed:
    """The corrected labels. `conceptlens.run(model, fixed.data, out, **fixed.options)` uses them."""

    data: Path
    options: Mapping[str, Any]  # those of the study's options for its labels that still apply
    counts: Mapping[str, int]  # of the corrections, by kind of suspect
    rejected: int


def fix(
    folder: StudyFolder,
    decisions: Sequence[Decision],
    out: Path,
    *,
    as_coco: bool = False,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> Fixed:
    """`inputs` are further files that must not be replaced."""
    output = _output(folder, out, overwrite, inputs)
    originals = labels_now(folder)
    own = None if as_coco else own_writer(originals)
    _check_output(output, originals, own or AS_COCO)
    accepted = [each for each in decisions if each.accepted]
    rejected = [each.suspect for each in decisions if not each.accepted]
    planned = plan(folder, originals, accepted)
    written = write_corrected(originals, planned.edits, own or AS_COCO, output)
    try:
        remember(folder, rejected, (each.suspect for each in accepted))
    except OSError as error:
        note(f"The rejected suspects will come back, because the study cannot be written to: {error}.")
    if own is None and not as_coco:
        note(
            f"These labels ({folder.data.format}) cannot be written in their own format, so the copy is COCO."
        )
    if written.link:
        note(f"{written.link} is a new link to the images' folder, through which the label file finds them.")
    _note_what_is_left(planned, originals)
    return Fixed(written.data, written.options, planned.counts, len(rejected))


def _output(folder: StudyFolder, out: Path, overwrite: bool, inputs: Sequence[Path]) -> Output | OutputFolder:
    names = folder.data.label_options().get("class_names")
    inputs = [*inputs, folder.path / REJECTIONS, *([Path(names)] if isinstance(names, str) else [])]
    if out.suffix.lower() in _FILE_SUFFIXES:
        return folder.output(out, _FILE_SUFFIXES, overwrite, inputs)
    source = folder.data.source
    if source and Path(source).is_dir() and Path(source).resolve() in out.resolve().parents:
        raise ConceptLensError(
            f"{out} lies inside {source}, and would become part of the original labels. Choose a "
            "place outside."
        )
    return OutputFolder(out, overwrite, [folder.path, folder.root, source, *inputs])


def _check_output(output: Output | OutputFolder, originals: Originals, writer: Writer) -> None:
    if isinstance(output, Output):
        output.protect(originals.label_files)
        if output.suffix not in writer.suffixes:
            file = f", or a name that ends in {joined(writer.suffixes, 'or')}" if writer.suffixes else ""
            raise ConceptLensError(
                f"These labels ({originals.dataset.format}) are not written as a {output.suffix} "
                "file. Give a "
                f"folder's name to -o{file}. With --as-coco, any labels are written as a .json file."
            )


def _note_what_is_left(planned: Plan, originals: Originals) -> None:
    if planned.by_hand:
        images = listing(list(dict.fromkeys(each.image for each in planned.by_hand)))
        note(
            f"Left to be repainted by hand: {counted(len(planned.by_hand), 'region')} in the masks of "
            f"{images}."
        )
    if planned.overruled:
        images = listing(list(dict.fromkeys(each.image for each in planned.overruled)))
        count = counted(len(planned.overruled), "decision")
        note(f"Left out, because an earlier one says otherwise of the same label: {count}, in {images}.")
    added = sum(len(each.additions) for each in planned.edits)
    if added and any(not region.from_box for image in originals.images for region in image.regions):
        note(f"Added with a box but no outline, which a labelling tool can draw: {counted(added, 'object')}.")
