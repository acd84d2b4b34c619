"""The annotations that are probably wrong, as a COCO file for a labelling tool."""

import json
from typing import Any

import pandas as pd

from conceptlens.analysis.space import Space
from conceptlens.audit.tables import suspect_table
from conceptlens.audit.twice import labelled_twice
from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import Output
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder

INFO = {"description": "Suspect annotations, exported by conceptlens"}
Record = dict[str, Any]


def export_suspects(space: Space, output: Output, top: int | None = None) -> None:
    with output.writing() as temporary:
        temporary.write_text(json.dumps(suspect_file(space, top)), "utf-8")


def suspect_file(space: Space, top: int | None = None) -> Record:
    """Holds the likely suspects, or the `top` most suspect samples, and regions that are labelled twice."""
    if top is not None and top < 1:
        raise ConceptLensError(f"`top` must be 1 or more, not {top}.")
    folder, regions = space.folder, _suspect_regions(space, top)
    if regions.empty:
        why = "The study is too small to judge labels" if top else "No label is wrong beyond doubt"
        note(f"{why}, so the file has no annotations.{'' if top else ' --top N takes the most suspect.'}")
    images, categories = regions.drop_duplicates("image"), _category_ids(folder)
    image_ids = dict(zip(images["image"], _ids(images["image_id"].tolist()), strict=True))
    ids = _ids(regions["annotation_id"].tolist())
    return {
        "info": INFO,
        "licenses": [],
        "images": [
            {"id": image_ids[each.image], "file_name": each.image, "height": each.height, "width": each.width}
            for each in images.itertuples()
        ],
        "categories": [
            {"id": id, "name": name, "supercategory": folder.data.supercategories.get(name, "")}
            for name, id in categories.items()
        ],
        "annotations": [
            {"id": id, "image_id": image_ids[each.image], "category_id": categories[each.concept]}
            | _annotation(each)
            for id, each in zip(ids, regions.itertuples(), strict=True)
        ],
    }


def _suspect_regions(space: Space, top: int | None) -> pd.DataFrame:
    """Rows of `regions`, most suspect first, with `suggested`, `score` and `also` (its second label)."""
    folder, suspects, twice = space.folder, suspect_table(space), labelled_twice(space.folder)
    suspects = suspects[suspects["likely"]] if top is None else suspects.head(top)
    sides = [["row", "annotation_id", "other"], ["other_row", "other_annotation_id", "concept"]]
    second_labels = pd.concat(
        twice[side].set_axis(["row", "annotation_id", "also"], axis=1) for side in sides
    )
    regions = folder.regions.merge(suspects[["row", "suggested", "score"]], "left", "row").merge(
        second_labels.drop_duplicates(["row", "annotation_id"]), "left", ["row", "annotation_id"]
    )
    flagged = regions["score"].notna() | regions["also"].notna()
    return regions[flagged].sort_values("score", ascending=False, kind="stable")


def _ids(own: list[Any]) -> list[int]:
    """The label file's own ids where COCO allows them, so that a fix can be merged back."""
    usable = all(isinstance(id, int) for id in own) and len(set(own)) == len(own)
    return own if usable else list(range(1, len(own) + 1))


def _category_ids(folder: StudyFolder) -> dict[str, int]:
    """Every concept, so that the tool offers the right label too."""
    own: dict[str, Any] = {}
    for id, name in [*folder.data.categories, *((None, name) for name in folder.regions["concept"].unique())]:
        own.setdefault(name, id)
    # CVAT reads category 0 as "no label".
    return dict(zip(own, _ids([id or None for id in own.values()]), strict=True))


def _annotation(region: Any) -> Record:
    x0, y0, x1, y1 = region.box.tolist()
    runs = {"size": [region.height, region.width], "counts": masks.run_lengths(region.mask).tolist()}
    attributes = {
        "annotation_id": region.annotation_id,
        "suggested": region.suggested,
        "suspect_score": region.score,
        "also_labelled": region.also,
    }
    return {
        "segmentation": [] if region.from_box else runs,
        "bbox": [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)],
        "area": round(region.area * region.height * region.width),
        "iscrowd": int(region.crowd),
        "attributes": {name: value for name, value in attributes.items() if not pd.isna(value)},
    }
