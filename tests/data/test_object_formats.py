"""CVAT, Label Studio, KITTI, tables of boxes and Hugging Face folders; rotation, scores and `difficult`."""

import json
import math

import numpy as np
import pytest
from data import exports
from data.exports import SIZE, Read, box_rows, filled, label_studio_result, photo, photos, table, write

from conceptlens.data import masks
from conceptlens.errors import ConceptLensError


def along_and_across(x, y, degrees):
    """Each pixel's distances from (x, y), along and across a line that points clockwise from the right."""
    rows, columns = np.indices(SIZE) + 0.5
    turned = ((columns - x) + 1j * (rows - y)) * np.exp(-1j * np.radians(degrees))
    return turned.real, turned.imag


def iou(first, second):
    return np.sum(first & second) / np.sum(first | second)


def cvat(root, shapes):
    photos(root / "images")
    return write(root / "annotations.xml", exports.cvat_text(f'<image name="a.jpg">{shapes}</image>'))


def label_studio(root, *results):
    return exports.label_studio(root, [{"data": {"image": "a.jpg"}, "annotations": [{"result": results}]}])


def voc(root, content):
    photos(root)
    return write(root / "a.xml", f"<annotation><object><name>ship</name>{content}</object></annotation>")


def coco(root, **fields):
    document = exports.coco_document() | {"categories": [{"id": 1, "name": "ship"}]}
    return exports.coco(root, document | {"annotations": [{"image_id": 0, "category_id": 1, **fields}]})


# Each is a box of 24 × 6 pixels about (20, 12), turned by 30 degrees.
CORNER = 20 + 12j + (-12 - 3j) * np.exp(1j * math.radians(30))
ROTATED = {
    "coco": lambda root: coco(root, bbox=[8, 9, 24, 6], segmentation=[], attributes={"rotation": 30.0}),
    "cvat": lambda root: cvat(root, '<box label="ship" xtl="8" ytl="9" xbr="32" ybr="15" rotation="30"/>'),
    "voc": lambda root: voc(
        root,
        "<bndbox><xmin>9</xmin><ymin>10</ymin><xmax>32</xmax><ymax>15</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>",
    ),
    "rolabelimg": lambda root: voc(
        root, "<robndbox><cx>20</cx><cy>12</cy><w>24</w><h>6</h><angle>0.5236</angle></robndbox>"
    ),
    "label-studio": lambda root: label_studio(
        root,
        label_studio_result(
            "rectanglelabels",
            "ship",
            x=CORNER.real * 2.5,
            y=CORNER.imag / 0.24,
            width=60,
            height=25,
            rotation=30,
        ),
    ),
}


@pytest.mark.parametrize("format", ROTATED)
def test_rotated_boxes_are_turned(tmp_path, format):
    along, across = along_and_across(20, 12, 30)
    assert (
        iou(Read(ROTATED[format](tmp_path)).masks["a", "ship"], (abs(along) < 12) & (abs(across) < 3)) > 0.9
    )


def test_rotated_ellipses(tmp_path):
    along, across = along_and_across(20, 12, 30)
    result = label_studio_result("ellipselabels", "ship", x=50, y=50, radiusX=35, radiusY=25, rotation=30)
    for file in (
        cvat(tmp_path, '<ellipse label="ship" cx="20" cy="12" rx="14" ry="6" rotation="30"/>'),
        label_studio(tmp_path, result),
    ):
        assert iou(Read(file).masks["a", "ship"], np.hypot(along / 14, across / 6) < 1) > 0.9


def test_difficult_objects_are_kept_and_marked(tmp_path):
    exports.voc_masks(tmp_path)
    file = exports.voc_boxes(tmp_path)
    write(file, exports.voc_text("a").replace("<bndbox>", "<difficult> 1 </difficult><bndbox>", 1))
    for boxes in (False, True):
        assert [each.difficult for each in Read(tmp_path, boxes=boxes).images[0].regions] == [
            True,
            False,
            False,
        ]
    assert (
        Read(coco(tmp_path / "coco", bbox=[1, 1, 5, 5], attributes={"difficult": True}))
        .images[0]
        .regions[0]
        .difficult
    )


@pytest.mark.parametrize("writer", [exports.yolo, exports.kitti])
def test_labels_may_carry_a_score(tmp_path, writer):
    writer(tmp_path)
    for file in tmp_path.rglob("*.txt"):
        write(file, file.read_text("utf-8").replace("\n", " 0.87\n"))
    assert Read(tmp_path).shows() and "2 × image whose labels have scores" in Read(tmp_path).notes


def test_cvats_painted_masks_run_along_the_rows(tmp_path):
    file = cvat(tmp_path, '<mask label="ship" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>')
    assert np.argwhere(Read(file).masks["a", "ship"]).tolist() == [[7, 6], [7, 7], [8, 5]]


def test_cvats_groups_are_one_object_and_lines_are_counted(tmp_path):
    box = '<box label="car" xtl="{0}" ytl="0" xbr="{0}.9" ybr="9" group_id="{1}"/>'.format
    read = Read(
        cvat(tmp_path, box(1, 4) + box(5, 0) + box(9, 4) + '<polyline label="car" points="0,0;9,9"/>')
    )
    assert [(each.id, masks.area(each.mask)) for each in read.images[0].regions] == [(0, 18), (1, 9)]
    assert "covers no area: a.jpg #3 (<polyline>)" in read.notes


def test_cvats_subsets_are_splits(tmp_path):
    body = ""
    for subset in ("Train", "Validation"):
        photos(tmp_path / "images" / subset)
        body += f'<image name="a.jpg" subset="{subset}">{exports.cvat_shape(0, 1, (0, 0, 9, 9))}</image>'
    write(tmp_path / "annotations.xml", exports.cvat_text(body))
    assert [(each.path.parent.name, each.split) for each in Read(tmp_path).images] == [
        ("Train", "train"),
        ("Validation", "val"),
    ]
    assert Read(tmp_path, split="val").names == ["Validation/a.jpg"]


def test_cvats_tracks(tmp_path):
    for frame in range(3):
        write(tmp_path / "images" / f"frame_{frame:06}.PNG", photo(frame))
    boxes = "".join(
        f'<box frame="{n}" outside="{n // 2}" xtl="{n}" ytl="0" xbr="9" ybr="9"/>' for n in range(3)
    )
    write(tmp_path / "annotations.xml", exports.cvat_text(f'<track id="0" label="car">{boxes}</track>'))
    assert Read(tmp_path).shows({(f"frame_00000{n}", "car"): filled((n, 0, 9, 9)) for n in range(2)})


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0f3a9c1e-{}.jpg",
        "/data/local-files/?d=set%2Fimages%2F{}.jpg",
        "s3://bucket/{}.jpg?token=x",
    ],
)
def test_label_studios_addresses_lead_to_files_on_disk(tmp_path, address):
    tasks = exports.label_studio_tasks()
    for name, task in zip("ab", tasks, strict=True):
        task["data"] = {"note": "text", "img": address.format(name)}
    assert Read(exports.label_studio(tmp_path, tasks)).shows()


def test_label_studios_unfinished_cancelled_and_repeated_annotations(tmp_path):
    first, second = exports.label_studio_tasks()
    wrong = second["annotations"][0]
    first["annotations"] = [wrong, first["annotations"][0], wrong | {"was_cancelled": True}]
    second |= {"annotations": [], "predictions": [wrong]}
    read = Read(exports.label_studio(tmp_path, [first, second]))
    assert read.shows({key: mask for key, mask in exports.expected().items() if key[0] == "a"})
    assert "task that has not been labelled" in read.notes and "several annotations" in read.notes


def test_label_studios_short_export_and_separate_labels(tmp_path):
    tasks = [
        {
            "image": task["data"]["image"],
            "label": [each["value"] | {"original_width": 40} for each in task["annotations"][0]["result"]],
        }
        for task in exports.label_studio_tasks()
    ]
    assert Read(exports.label_studio(tmp_path, tasks)).shows()
    box = {"x": 0, "y": 0, "width": 50, "height": 50}
    results = [{"id": "r", "from_name": "box", "value": box}, {"id": "r", "value": box | {"labels": ["car"]}}]
    assert Read(label_studio(tmp_path, *results)).shows({("a", "car"): filled((0, 0, 20, 12))})


def test_kittis_dontcare_is_void_and_its_other_folders_are_no_labels(tmp_path):
    file = exports.kitti(tmp_path)
    write(file, file.read_text("utf-8") + "DontCare -1 -1 -10 20 0 30 9 -1 -1 -1 -1000 -1000 -1000 -10\n")
    write(tmp_path / "training" / "calib" / "a.txt", "P0:" + " 7.2e+02" * 12)
    photos(tmp_path / "training" / "image_3")
    for data in (tmp_path, file.parent):
        read = Read(data)
        assert (
            read.shows() and masks.box(read.images[1].void) == (20, 0, 30, 9) and "skipped" not in read.notes
        )


def with_size(x0, y0, x1, y1):
    return x0, y0, x1 - x0, y1 - y0


@pytest.mark.parametrize(
    "text",
    [
        table("image label x1 y1 x2 y2 confidence", box_rows(lambda *box: (*box, 0.5))),
        table("file class x y width height", box_rows(with_size), "\t"),
        table("image_id label bbox", box_rows(lambda *box: [f'"{list(with_size(*box))}"'])).replace(
            ".jpg", ""
        ),
        table(
            "file class cx cy w h", box_rows(lambda a, b, c, d: ((a + c) / 2, (b + d) / 2, c - a, d - b)), ";"
        ).replace(".0", ",0"),
        table(
            "ImageID LabelName XMin XMax YMin YMax",
            box_rows(lambda a, b, c, d: (a / 40, c / 40, b / 24, d / 24)),
        ),
        table("", [(name, *box, label) for name, label, *box in box_rows()]),
    ],
)
def test_tables_of_boxes(tmp_path, text):
    assert Read(write(exports.csv_boxes(tmp_path), text)).shows()


def test_an_empty_row_and_a_bad_row_in_a_table_of_boxes(tmp_path):
    write(tmp_path / "images" / "c.jpg", photo())
    rows = [*box_rows(), ("c.jpg", "", "", "", "", ""), ("a.jpg", "car", 1, 1, "1,234", 5)]
    read = Read(write(exports.csv_boxes(tmp_path), table("file label xmin ymin xmax ymax", rows, ";")))
    assert read.shows() and "without labels: c.jpg" in read.notes and "line 7 ('1,234'" in read.notes


def test_shares_that_may_be_a_corner_or_a_centre_are_not_guessed_at(tmp_path):
    with pytest.raises(ConceptLensError, match="corner or the centre"):
        Read(write(exports.csv_boxes(tmp_path), "file,label,x,y,w,h\na.jpg,car,0.5,0.5,0.2,0.2"))


def test_hugging_face_boxes_that_fit_only_as_corners(tmp_path):
    read = Read(exports.hugging_face(tmp_path, lambda *box: box))
    assert read.shows() and "only as two corners" in read.notes


def test_hugging_face_splits_and_class_ids(tmp_path):
    for split in ("test", "train"):
        file = exports.hugging_face(tmp_path, split=split)
        write(file, file.read_text("utf-8").replace('"car"', "1").replace('"vélo"', "2"))
    read = Read(tmp_path)
    assert read.names == ["test/a.jpg", "test/b.jpg", "train/a.jpg", "train/b.jpg"]
    assert read.dataset.categories == {1: "class_1", 2: "class_2"}
    write(file, file.read_text("utf-8") + json.dumps({"image": "c.jpg"}))
    read = Read(tmp_path, split="train", class_names=exports.NAMES)
    assert read.shows() and "metadata.jsonl, line 3" in read.notes
