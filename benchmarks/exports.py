"""Runs real exports by their path alone, compares LabelMe's three forms, and measures what boxes cost."""

import tempfile
from pathlib import Path

import numpy as np
from common import COCO, DATA, EFFICIENTNET, WORK, study, table

import conceptlens as cl
from conceptlens.data import masks

EXPORTS = DATA / "exports"


def run_exports(scratch: Path) -> dict:
    folders = sorted(each for each in EXPORTS.iterdir() if each.is_dir())
    studies = {each.name: cl.run(EFFICIENTNET, each, scratch / each.name, names=False) for each in folders}
    table(
        [
            {
                "export": name,
                "images": each.samples["image"].nunique(),
                "concepts": len(each.concepts),
                "samples": len(each.samples),
                "report": (each.path / "report.html").is_file(),
            }
            for name, each in studies.items()
        ]
    )
    return studies


def by_sample(each) -> dict:
    """(file name, concept) → its mask and its LoCE in every layer."""
    vectors = [each.vectors(layer) for layer in each.layers]
    return {
        (Path(sample.image).name, sample.concept): (
            masks.decode(each.folder.mask(row)),
            [v[row] for v in vectors],
        )
        for row, sample in enumerate(each.samples.itertuples())
    }


def agreement(reference: dict, other: dict) -> dict:
    ious, cosines = [], []
    for key in reference.keys() & other.keys():
        (mask, vectors), (other_mask, other_vectors) = reference[key], other[key]
        ious.append(np.sum(mask & other_mask) / np.sum(mask | other_mask))
        pairs = zip(vectors, other_vectors, strict=True)
        cosines.extend(float(a @ b / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in pairs)
    return {
        "same samples": other.keys() == reference.keys(),
        "lowest mask IoU": min(ious),
        "median cosine": float(np.median(cosines)),
        "lowest cosine": min(cosines),
    }


def compare_labelme(studies: dict, scratch: Path) -> None:
    """LabelMe's exports compress the photographs again, so each is also fitted on the original files."""
    rows, reference = [], by_sample(studies["labelme"])
    for name in ("labelme-coco", "labelme-voc"):
        original = cl.fit(EFFICIENTNET, EXPORTS / name, scratch / f"{name}-2", images=EXPORTS / "labelme")
        for images, each in [("original", original), ("its own", studies[name])]:
            rows.append({"against labelme": name, "images": images, **agreement(reference, by_sample(each))})
    table(rows)


def compare_boxes() -> None:
    with_masks = cl.open_study(study("effnet"))
    with_boxes = cl.fit(EFFICIENTNET, COCO, WORK / "studies" / "effnet-boxes", boxes=True)
    first, second = (each.metrics().set_index("layer") for each in (with_masks, with_boxes))
    print(f"{len(with_masks.samples)} samples with masks, {len(with_boxes.samples)} with boxes\n")
    table(
        [
            {
                "layer": layer,
                "precision@5, masks": first.at[layer, "precision"],
                "precision@5, boxes": second.at[layer, "precision"],
                "kept": second.at[layer, "precision"] / first.at[layer, "precision"],
                "chance": first.at[layer, "precision_control"],
            }
            for layer in with_masks.layers
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare_labelme(run_exports(Path(scratch)), Path(scratch))
    compare_boxes()
