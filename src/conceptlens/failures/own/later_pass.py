"""Runs a finished study's model over the images whose predictions it lacks."""

import os
from dataclasses import replace

from conceptlens.data.class_lists import ClassList
from conceptlens.errors import ConceptLensError
from conceptlens.failures.own.feeding import choose_feeding, header_of, predict
from conceptlens.failures.own.outputs import NAME, Outputs
from conceptlens.failures.own.suitability import obstacle
from conceptlens.failures.truth import Truth
from conceptlens.loce.fitting.reopen import reopen
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import track
from conceptlens.store.folder import StudyFolder
from conceptlens.store.image_arrays import ImageArrays, ImageArrayWriter
from conceptlens.store.predictions import OutputHeader, write_header


def complete_outputs(
    folder: StudyFolder,
    truth: Truth,
    earlier: OutputHeader | None,
    classes: ClassList | None,
    reopening: ReopenOptions,
) -> Outputs:
    """An interrupted pass resumes. A study that is read-only does not keep the new outputs."""
    kept, writable = ImageArrays(folder.path, NAME), os.access(folder.path, os.W_OK)
    missing = [file for file in truth.images["file"] if file not in kept]
    for file in missing:
        file.check()
    with reopen(folder, reopening) as network:
        header = header_of(network, truth.concepts, earlier)
        if cannot := obstacle(truth, header, classes, asked=True):
            raise ConceptLensError(cannot)
        if header.changes is None:
            feeding = choose_feeding(network, truth, classes, header)
            header = replace(header, changes=dict(feeding.changes), notes=list(feeding.notes))
        with network.variant(**header.changes or {}) as fed:
            found = track(predict(fed, missing, header), "Predicting", len(missing))
            if not writable:
                new = dict(found)
                return Outputs(truth, header, lambda file: new.get(file) or kept.get(file))
            write_header(folder.path, header)
            writer = ImageArrayWriter(folder.path, NAME)
            try:
                for file, arrays in found:
                    writer.add(file, arrays)
            finally:
                writer.flush()
    return Outputs(truth, header, ImageArrays(folder.path, NAME).get)
