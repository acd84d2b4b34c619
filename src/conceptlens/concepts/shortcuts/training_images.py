"""Writes edited images as extra training data, for a model whose last layer cannot be refitted."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from conceptlens.concepts.shortcuts.edits import resized
from conceptlens.concepts.shortcuts.names import as_picture
from conceptlens.concepts.shortcuts.repair import form_of, opposite
from conceptlens.concepts.shortcuts.repaired import Repair
from conceptlens.concepts.shortcuts.result import Shortcut
from conceptlens.concepts.shortcuts.subject import Subject
from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import OutputFolder
from conceptlens.progress import track

HIDDEN = 0.5  # an object of which an edit changes more than this share loses its label
CHANGED = 8  # grey levels


def write_training_images(subject: Subject, shortcut: Shortcut, output: OutputFolder, seed: int) -> Repair:
    """The shortcut is erased from all images that have it, and put into as many others.

    Class folders give class folders, and other labels a COCO file. The images have the model's input size.
    """
    if subject.network.channels not in (1, 3):
        raise ConceptLensError(f"Images of {subject.network.channels} bands cannot be written as pictures.")
    (form, members), random = form_of(subject, shortcut), np.random.default_rng(seed)
    images = sorted([*members, *random.permutation(form.hosts)[: len(members)].tolist()])
    regions = subject.truth.regions
    rows, categories = regions.groupby("image").indices, sorted(subject.truth.concepts)
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    with output.writing() as folder:
        for number, image in enumerate(track(images, "Editing images"), 1):
            edited, own = (
                opposite(form, image, image in members, random),
                regions.iloc[rows.get(subject.names[image], [])],
            )
            stem = _plain(PurePosixPath(subject.names[image]).stem)
            name = f"{number}-{stem}-{'without' if image in members else 'with'}.png"
            places = ["images"] if subject.has_masks else map(_plain, own["concept"])
            for place in places:
                (folder / place).mkdir(exist_ok=True)
                as_picture(edited).save(folder / place / name)
            entries.append(
                {"id": number, "file_name": name, "height": edited.shape[1], "width": edited.shape[2]}
            )
            changed = (edited.int() - subject.pixels(image)).abs().amax(0) > CHANGED
            for line in own.itertuples() if subject.has_masks else ():
                whole = masks.decode({"size": list(subject.files[image].size), "counts": line.mask})
                mask = resized(torch.from_numpy(whole)[None], edited.shape[1:])[0] >= 0.5
                if mask.any() and (shortcut.form == "colour" or changed[mask].float().mean() <= HIDDEN):
                    category = categories.index(str(line.concept)) + 1
                    annotations.append(
                        _annotation(mask.numpy(), len(annotations) + 1, number, category, line)
                    )
        if subject.has_masks:
            listed = [{"id": id, "name": name} for id, name in enumerate(categories, 1)]
            content = {"images": entries, "annotations": annotations, "categories": listed}
            (folder / "instances.json").write_text(json.dumps(content), "utf-8")
    return Repair(shortcut.id, Path(output.path), len(images))


def _plain(name: str) -> str:
    """A name that is one file's, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", name)[:100]


def _annotation(mask: np.ndarray, id: int, image: int, category: int, line: Any) -> dict[str, Any]:
    rle = masks.encode(mask)
    x0, y0, x1, y1 = masks.box(rle)
    counts = rle["counts"].decode() if isinstance(rle["counts"], bytes) else rle["counts"]
    return {
        "id": id,
        "image_id": image,
        "category_id": category,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": masks.area(rle),
        "iscrowd": int(line.crowd),
        "segmentation": [] if line.from_box else {"size": list(mask.shape), "counts": counts},
    }
