"""Recognises a data set's format and opens it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptlens.data import coco, masks
from conceptlens.data.canvas import FROM_BOX
from conceptlens.data.dataset import Dataset, LabelledImage, Request, Tally
from conceptlens.errors import ConceptLensError


def open_dataset(
    data: Any,
    *,
    images: Path | str | None = None,
    format: str | None = None,
    split: str | None = None,
    boxes: bool = False,
    class_names: Path | str | Sequence[str] | Mapping[int, str] | None = None,
    spool: Path | None = None,
) -> Dataset:
    request = Request(Path(images).absolute() if images else None, split, boxes)
    file = Path(data).absolute()
    return _finished(coco.read(file, coco.load(file), request), boxes)


def _as_boxes(image: LabelledImage) -> LabelledImage:
    regions = (
        replace(region, mask=masks.from_box(masks.box(region.mask), image.size), from_box=True)
        for region in image.regions
    )
    return replace(image, regions=tuple(regions), void=None)


def _finished(dataset: Dataset, boxes: bool) -> Dataset:
    """Adds what holds for every format: forced boxes, their count, and an error if nothing can be read."""

    def scan(tally: Tally) -> Iterator[LabelledImage]:
        labelled = False
        for image in map(_as_boxes, dataset.scan(tally)) if boxes else dataset.scan(tally):
            for region in image.regions:
                labelled = True
                if region.from_box:
                    tally.add(FROM_BOX, f"{image.name} #{region.id}")
            if not image.regions:
                tally.add("image without labels", image.name)
            yield image
        if not labelled:
            lines = "".join(f"\n  {line}" for line in tally.lines())
            raise ConceptLensError(
                f"No labelled image could be read from {dataset.source or 'the data'}.{lines}"
            )

    return replace(dataset, scan=scan)
