"""Formats that are recognised but not read. The message says what to convert them to."""

import re
from dataclasses import dataclass

from conceptlens.data.formats.base import Source
from conceptlens.errors import ConceptLensError


@dataclass(frozen=True)
class Unread:
    name: str
    suffixes: tuple[str, ...]
    patterns: tuple[bytes, ...]  # all of these are found in one of its label files
    advice: str

    def recognises(self, source: Source) -> bool:
        return source.holds(
            self.suffixes, lambda text: all(re.search(each, text) for each in self.patterns), depth=5
        )


ADE20K = Unread(
    "ADE20K's full release",
    (".json",),
    (rb'"annotation"', rb'"imsize"|"name_ndx"'),
    "Convert its polygons to COCO, or use the masks of its scene parsing release, ADEChallengeData2016.",
)
_KNOWN = (
    Unread(
        "the VGG Image Annotator (VIA)",
        (".json", ".csv"),
        (rb"shape_attributes|_via_settings",),
        "Open the project in VIA, and export the annotations as COCO.",
    ),
    Unread(
        "DOTA",
        (".txt",),
        (rb"\A(?:(?:imagesource|gsd):[^\r\n]{0,99}\s{1,9}){0,2}(?:-?[\d.]{1,24}[ \t]{1,9}){8}[^\d\s.-]",),
        "Convert them to YOLO's oriented boxes, as Ultralytics' convert_dota_to_yolo_obb does, or to COCO.",
    ),
    ADE20K,
    Unread(
        "Supervisely", (".json",), (rb'"classTitle"',), "Export the project from Supervisely as COCO or YOLO."
    ),
    Unread(
        "CreateML",
        (".json",),
        (rb"\A\[", rb'"coordinates"', rb'"label"', rb'"image(?:filename)?"'),
        "Export the labels as COCO, PASCAL VOC or a CSV file of boxes.",
    ),
    Unread(
        "Datumaro",
        (".json",),
        (rb'"items"', rb'"label_id"'),
        "Export the labels as COCO, or from CVAT as CVAT for images.",
    ),
    Unread(
        "Parquet",
        (".parquet",),
        (rb"\APAR1",),
        "Save the images as files, with their labels in a metadata.jsonl, or give the data set in Python.",
    ),
)


def refuse_known(source: Source) -> None:
    """Raises the error that names the source's format, if it is one of those that are not read."""
    for each in _KNOWN:
        if each.recognises(source):
            raise ConceptLensError(
                f"{source.path} holds labels in the format of {each.name}, which is not read. {each.advice}"
            )
