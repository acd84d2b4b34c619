"""Applies the search and the repair to a study. Mistakes are refused before the model is loaded."""

import os
from pathlib import Path

from conceptlens.concepts.shortcuts.repaired import Repair
from conceptlens.concepts.shortcuts.result import Shortcuts, kept_shortcuts
from conceptlens.errors import ConceptLensError
from conceptlens.failures.choice import choose
from conceptlens.files import digest
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.shortcuts import RepairOptions, ShortcutOptions
from conceptlens.outputs import OutputFolder
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder
from conceptlens.store.predictions import MODEL


def find_shortcuts(
    folder: StudyFolder, options: ShortcutOptions, seed: int, group_by: str | None
) -> Shortcuts:
    """The study's last search if that had the same options, or else a new one, which the study keeps."""
    words, encoder = load_words(options.get("vocabulary")), options.get("encoder")
    choice = choose(folder.path, {"predictions": MODEL, "classes": options.get("classes")})
    naming = options.get("names") is not False and (getattr(encoder, "name", encoder), words)
    request = digest(repr((options.get("layer"), naming, choice.classes, choice.min_score, seed, group_by)))
    found = kept_shortcuts(folder)
    if found is None or found.request != request:
        from conceptlens.concepts.shortcuts.search import search
        from conceptlens.concepts.shortcuts.subject import open_subject

        with open_subject(folder, options, group_by) as subject:
            found = search(subject, options | {"vocabulary": words}, seed, request)
        if os.access(folder.path, os.W_OK):
            found.keep(folder)
        else:
            note("The study is read-only, so it does not keep the shortcuts.")
    for line in found.notes:
        note(line)
    return found


def repair_shortcut(
    folder: StudyFolder, id: str, out: Path, options: RepairOptions, seed: int, group_by: str | None
) -> Repair:
    if (found := kept_shortcuts(folder)) is None:
        raise ConceptLensError(
            f"The study has no search for shortcuts. Run `conceptlens shortcuts {folder.path}` first."
        )
    shortcut, overwrite = found.chosen(id), options.get("overwrite")
    if not shortcut.confirmed:
        raise ConceptLensError(
            f"The shortcut {id} is not confirmed. {shortcut.doubt} Choose a confirmed one."
        )
    from conceptlens.concepts.shortcuts.repair import repair_weights
    from conceptlens.concepts.shortcuts.subject import open_subject
    from conceptlens.concepts.shortcuts.training_images import write_training_images

    moved = [each for each in [options.get("weights")] if each]
    if out.suffix and not out.is_dir():
        file = folder.output(out, (".safetensors",), overwrite, moved)
        with open_subject(folder, options, group_by) as subject:
            return repair_weights(subject, shortcut, file, seed)
    inputs = [
        folder.path,
        folder.root,
        folder.data.source,
        folder.manifest.model.options.get("weights"),
        *moved,
    ]
    images = OutputFolder(out, overwrite, inputs)
    with open_subject(folder, options, group_by) as subject:
        return write_training_images(subject, shortcut, images, seed)
