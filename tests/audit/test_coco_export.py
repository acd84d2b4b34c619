"""The suspects as a COCO file for a labelling tool."""

import numpy as np
import pytest
from audit.test_fix import fitted
from data import exports
from pycocotools.coco import COCO
from reviewing import suspect

from conceptlens.audit.coco_export import export_suspects
from conceptlens.audit.result import Suspects
from conceptlens.outputs import Output


@pytest.mark.parametrize("export", [exports.coco_rle, exports.yolo, exports.labelme])
def test_polygons_keep_their_points_and_nothing_has_run_lengths(export, tmp_path):
    folder = fitted(export, tmp_path, exports.SCENE).folder
    (_, first), _, (_, third) = exports.SCENE["a"]
    found = (
        suspect(folder, "class", 0, third, suggested="car"),
        suspect(folder, "box", 0, first, box=(5, 2, 15, 10)),
        suspect(folder, "missing", 1, suggested="car", box=(20, 4, 30, 10)),
        suspect(folder, "spurious", 1, (0, 12, 10, 24), likely=False),
    )
    export_suspects(folder, Suspects(found), Output(tmp_path / "suspects.json", (".json",)))
    coco = COCO(tmp_path / "suspects.json")
    wrong, moved, missing = coco.anns.values()
    inset = export is exports.labelme
    assert wrong["segmentation"] == [exports.corners((*third[:2], third[2] - inset, third[3] - inset))]
    assert isinstance(moved["segmentation"], list) and moved["attributes"]["suggested_bbox"] == "5 2 10 8"
    if export is exports.coco_rle:
        assert np.array_equal(coco.annToMask(moved), exports.filled(first))
    assert missing["bbox"] == [20, 4, 10, 6] and missing["attributes"]["proposed"]
    assert missing["id"] not in folder.regions["annotation_id"].tolist()
