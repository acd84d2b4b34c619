"""Corrected copies of labels: what is edited reads back as meant, and the rest stays as it was."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from data import exports
from data.exports import SIZE, photo, write
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools.coco import COCO

from conceptlens.data import masks, shapes
from conceptlens.data.writing import AS_COCO, own_writer, write_corrected
from conceptlens.data.writing.base import Originals
from conceptlens.data.writing.edits import Addition, Change, Edits
from conceptlens.data.writing.tracing import traced
from conceptlens.errors import ConceptLensError
from conceptlens.models.loading.ultralytics import library
from conceptlens.outputs import Output, OutputFolder

OBJECTS = [
    exports.coco,
    exports.coco_rle,
    exports.voc_boxes,
    exports.yolo,
    exports.labelme,
    exports.csv_boxes,
]
CLASSES = [exports.class_folders, exports.csv_classes]


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def objects(images):
    return [sorted((each.concept, masks.box(each.mask)) for each in image.regions) for image in images]


def corrected(source, out, edit=lambda images: [], **options):
    """The images as they are read from the copy, and what was written."""
    originals = Originals.read(source, options)
    output = Output(out, (out.suffix,)) if out.suffix else OutputFolder(out)
    written = write_corrected(originals, edit(originals.images), own_writer(originals) or AS_COCO, output)
    return Originals.read(written.data, written.options).images, written


def one_of_each(images):
    first, second, third = images[0].regions
    changes = Change(first, "vélo", (6, 3, 18, 9)), Change(second, removed=True), Change(third, "car")
    return [Edits(images[0], changes, (Addition("car", (1, 14, 9, 22)),))]


AFTER = [
    [("car", (1, 14, 9, 22)), ("car", (20, 8, 36, 20)), ("vélo", (6, 3, 18, 9))],
    [("vélo", (0, 12, 10, 24))],
]


@pytest.mark.skipif(not find_spec("ultralytics"), reason="ultralytics (AGPL) is not installed")
def test_the_formats_own_readers_open_the_copies(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    library()
    from torchvision.datasets import ImageFolder, VOCDetection
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    exports.voc_boxes(tmp_path / "voc")
    corrected(tmp_path / "voc", tmp_path / "VOCdevkit" / "VOC2012", one_of_each)
    _, target = VOCDetection(tmp_path, image_set="val")[0]
    assert [(each["name"], each["bndbox"]["xmin"]) for each in target["annotation"]["object"]] == [
        ("vélo", "7"),
        ("car", "21"),
        ("car", "2"),
    ]

    file = exports.yolo(tmp_path / "yolo")
    write(file, file.read_text() + "train: images/val\n")
    _, written = corrected(file, tmp_path / "new", one_of_each)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # which would download one
        data = check_det_dataset(str(written.data), autodownload=False)
    first, _ = YOLODataset(data["val"], data=data, task="segment", augment=False).labels
    assert first["im_file"].startswith(str(tmp_path / "new")) and first["cls"].ravel().tolist() == [1, 0, 0]
    assert np.allclose(first["bboxes"][0] * np.tile(SIZE[::-1], 2), [12, 6, 12, 6], atol=1e-3)

    for seed, name in enumerate(["car/1.jpg", "car/2.jpg", "vélo/3.jpg"]):
        write(tmp_path / "folders" / name, photo(seed))
    assert ImageFolder(
        corrected(tmp_path / "folders", tmp_path / "sorted", relabel_first)[1].data
    ).targets == [0, 1, 1]


@pytest.mark.parametrize("export", OBJECTS + CLASSES)
def test_without_edits_the_copy_has_the_same_files(export, tmp_path):
    export(tmp_path / "old")
    corrected(tmp_path / "old", tmp_path / "new")
    old, new = tree(tmp_path / "old"), tree(tmp_path / "new")
    if export is exports.yolo:  # its `path` would point at the originals
        assert yaml.safe_load(new.pop("data.yaml")) | {"path": "."} == yaml.safe_load(old.pop("data.yaml"))
    assert old == new


@pytest.mark.parametrize("export", [each for each in exports.WRITERS if each not in OBJECTS + CLASSES])
@pytest.mark.parametrize("name", ["new", "new.json"])
def test_other_formats_become_coco_with_the_same_masks(export, name, tmp_path):
    export(tmp_path / "old")
    images, written = corrected(tmp_path / "old", tmp_path / name)
    assert COCO(written.data).anns and not written.options
    for old, new in zip(exports.Read(tmp_path / "old").images, images, strict=True):
        before, after = ({(r.concept, r.mask["counts"]) for r in each.regions} for each in (old, new))
        assert before == after and old.void == new.void and old.digest == new.digest


boxes = st.builds(
    lambda x, y, w, h: (x, y, x + w, y + h), *(st.integers(*r) for r in [(0, 29), (0, 13), (3, 10), (3, 10)])
)
concepts = st.sampled_from(["car", "vélo"])
fates = st.none() | st.just("removed") | st.tuples(concepts, st.none() | boxes)


@pytest.mark.parametrize("export", OBJECTS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.tuples(fates, fates, fates), st.lists(st.tuples(concepts, boxes), max_size=2, unique=True))
def test_any_edits_read_back_as_meant(export, chosen, added):
    wanted = list(added)
    for (id, box), fate in zip(exports.SCENE["a"], chosen, strict=True):
        if fate != "removed":
            wanted.append((fate[0], fate[1] or box) if fate else (exports.NAMES[id], box))

    def edit(images):
        pairs = [pair for pair in zip(images[0].regions, chosen, strict=True) if pair[1]]
        changes = [
            Change(each, removed=True) if fate == "removed" else Change(each, *fate) for each, fate in pairs
        ]
        return [Edits(images[0], tuple(changes), tuple(Addition(*each) for each in added))]

    with tempfile.TemporaryDirectory() as scratch:
        export(old := Path(scratch, "old"))
        before = tree(old)
        first, second = objects(corrected(old, Path(scratch, "new"), edit)[0])
        assert set(first) == set(wanted) and second == AFTER[1]
        assert tree(old) == before


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(bool, (7, 9), fill=st.nothing()).filter(np.any))
def test_a_traced_mask_is_drawn_as_itself(mask):
    assert np.array_equal(masks.decode(shapes.from_polygons(traced(masks.encode(mask)), mask.shape)), mask)


def test_coco_keeps_ids_attributes_and_what_the_reader_skips(tmp_path):
    document = exports.coco_document() | {"info": {"year": 2020}}
    document["annotations"][0] |= {
        "attributes": {"occluded": True},
        "area": 80,
        "keypoints": [5, 5, 2, 0, 0, 0],
    }
    document["annotations"].append({"id": 70, "image_id": 99, "category_id": 1})
    file = exports.coco(tmp_path / "old", document)
    images, written = corrected(file, tmp_path / "elsewhere" / "new.json", one_of_each)
    assert objects(images) == AFTER and written.link == tmp_path / "elsewhere" / "new"
    new = COCO(written.data)
    assert list(new.anns) == [0, 2, 3, 70, 71] and new.anns[3] == document["annotations"][3]
    moved = {
        "category_id": 2,
        "bbox": [6, 3, 12, 6],
        "area": 72,
        "segmentation": [[6, 3, 18, 3, 18, 9, 6, 9]],
    }
    assert new.anns[0] == document["annotations"][0] | moved
    assert new.dataset | {"annotations": []} == document | {"annotations": []}
    assert corrected(file, file.with_name("beside.json"))[1].link is None

    def shift(images):
        return [Edits(images[0], (Change(images[0].regions[0], box=(7, 3, 17, 11), shifted=True),))]

    assert COCO(corrected(file, tmp_path / "s.json", shift)[1].data).anns[0]["keypoints"] == [
        8,
        6,
        2,
        0,
        0,
        0,
    ]


def test_coco_with_one_id_for_all_and_a_file_for_each_split(tmp_path):
    document = exports.coco_document()
    for annotation in document["annotations"]:
        annotation["id"] = 0
    for split in ("train", "valid"):
        exports.photos(tmp_path / "old" / split)
        write(tmp_path / "old" / split / "_annotations.coco.json", document)
    images, _ = corrected(tmp_path / "old", tmp_path / "new", one_of_each)
    assert objects(images) == AFTER + objects(exports.Read(tmp_path / "old" / "valid").images)
    with pytest.raises(ConceptLensError, match="2 files"):
        corrected(tmp_path / "old", tmp_path / "new.json")
    for name in ("one", "one split.json"):
        images, _ = corrected(tmp_path / "old", tmp_path / name, one_of_each, split="valid")
        assert objects(images) == AFTER
    assert [image.split for image in exports.Read(tmp_path / "one").images] == ["val", "val"]


@pytest.mark.parametrize(
    "export", [exports.coco, exports.voc_boxes, exports.yolo, exports.labelme, exports.csv_boxes]
)
def test_images_that_lie_elsewhere_come_along(export, tmp_path):
    export(tmp_path / "old")
    for image in list((tmp_path / "old").rglob("*.jpg")):
        write(tmp_path / "far" / "away" / image.name, image.read_bytes())
        image.unlink()
    images, written = corrected(
        tmp_path / "old", tmp_path / "new", one_of_each, images=str(tmp_path / "far/away")
    )
    assert objects(images) == AFTER and not written.options
    assert all(image.path.is_relative_to(tmp_path / "new") for image in images)


def test_yolo_with_lists_an_absolute_path_and_windows_lines(tmp_path):
    old = tmp_path / "old"
    exports.yolo(old)
    write(old / "images" / "train" / "c.jpg", photo(5))
    write(old / "val.txt", "".join(f"{old}/images/val/{name}.jpg\n" for name in "ab"))
    label = old / "labels" / "val" / "a.txt"
    lines = label.read_text().splitlines()
    write(label, "\ufeff" + "\r\n".join([*lines[:2], "", lines[1], lines[2]]))
    text = f"path: {old}\ntrain: images/train\nval: val.txt\nnames: [car, vélo, no]\nscale: 0.50\n"
    file = write(tmp_path / "configs" / "data.yaml", text)

    def edit(images):
        return [Edits(images[0], (), (Addition("no", (0, 0, 20, 12)),)), *one_of_each(images[1:])]

    images, written = corrected(file, tmp_path / "new", edit)
    assert objects(images) == [[("no", (0, 0, 20, 12))], *AFTER]
    assert all(image.path.is_relative_to(tmp_path / "new") for image in images)
    assert written.data.read_text() == text.partition("\n")[2]
    content = (tmp_path / "new" / "labels" / "val" / "a.txt").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf1 ") and content.count(b"\r\n") == content.count(b"\n") == 4


def test_voc_keeps_comments_attributes_and_layout(tmp_path):
    file = exports.voc_boxes(tmp_path / "old")
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>\n' + exports.voc_text("a")
    text = text.replace("<name>", "<!-- seen --><pose>Left</pose><name>").replace("\n", "\r\n")
    write(file, text.encode("latin-1"))
    assert objects(corrected(tmp_path / "old", tmp_path / "new", one_of_each)[0]) == AFTER
    new = tmp_path / "new" / "Annotations" / "a.xml"
    assert [each.text for each in ElementTree.parse(new).iter("pose")] == ["Left", "Left", "Unspecified"]
    assert new.read_bytes().count(b"<!-- seen -->") == 2
    assert new.read_bytes().endswith(b"\r\n    </bndbox>\r\n  </object>\r\n</annotation>\r\n")


def test_labelme_groups_change_together_and_stay_apart(tmp_path):
    file = exports.labelme(tmp_path / "old")
    document = exports.labelme_document("a")
    for shape in document["shapes"]:
        shape |= {"group_id": 4, "description": "kept"}
    write(file, document)
    corrected(
        file.parent,
        tmp_path / "new",
        lambda images: [Edits(images[0], (Change(images[0].regions[0], "vélo"),))],
    )
    for shape in document["shapes"][:2]:
        shape |= {"group_id": 5, "label": "vélo"}
    assert json.loads((tmp_path / "new" / "a.json").read_bytes()) == document


def test_a_spreadsheets_table_keeps_its_form(tmp_path):
    exports.photos(tmp_path / "images")
    head = "\ufeffMy labels\r\nfile;class_id;label;cx;cy;w;h;note\r\n"
    rows = [
        'a.jpg;7;car;0,5;0,5;0,5;0,5;"two\r\nlines"',
        "a.jpg;9;=vélo;0,2;0,5;0,1;0,5; x ",
        "b.jpg;7;car;0,5;0,5;1;1;y",
    ]
    file = write(tmp_path / "labels.csv", head + "\r\n".join(rows) + "\r\n")

    def edit(images):
        first = Edits(
            images[0], (Change(images[0].regions[0], removed=True),), (Addition("=vélo", (0, 0, 10, 6)),)
        )
        return [first, Edits(images[1], (Change(images[1].regions[0], removed=True),))]

    _, written = corrected(file, tmp_path / "new.csv", edit)
    after = [rows[1], "a.jpg;9;=vélo;0,125;0,125;0,25;0,25;", "b.jpg;;;;;;;"]
    assert written.data.read_bytes().decode() == head + "\r\n".join(after) + "\r\n"


def relabel_first(images):
    return [Edits(images[0], (Change(images[0].regions[0], "vélo"),))]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("file,label\na.jpg,car\nb.jpg,vélo\n", "a.jpg,vélo"),
        ("file, car, vélo\na.jpg, 1, 0\nb.jpg, 0, 1\n", "a.jpg,0,1"),
        ("id\tlabel\na\t0\nb\t1\n", "a\t1"),
    ],
)
def test_a_table_of_classes(tmp_path, before, after):
    exports.photos(tmp_path / "old" / "images")
    names = {"class_names": ["car", "vélo"]} if "\t" in before else {}
    _, written = corrected(
        write(tmp_path / "old" / "labels.csv", before), tmp_path / "new", relabel_first, **names
    )
    lines = before.splitlines()
    assert written.data.read_text().splitlines() == [lines[0], after, lines[2]]


def test_an_image_changes_its_class_folder_without_replacing_a_namesake(tmp_path):
    for seed, name in enumerate(["car/1.jpg", "car/2.jpg", "vélo/1.jpg"]):
        write(tmp_path / "old" / "train" / name, photo(seed))
    corrected(tmp_path / "old", tmp_path / "new", relabel_first)
    wanted = tree(tmp_path / "old")
    wanted["train/vélo/1_2.jpg"] = wanted.pop("train/car/1.jpg")
    assert tree(tmp_path / "new") == wanted


def test_a_name_in_the_labels_cannot_lead_out_of_the_copy(tmp_path):
    document = exports.coco_document()
    for image in document["images"]:
        image["file_name"] = f"../../photos/{image['file_name']}"
    exports.photos(tmp_path / "photos")
    file = write(tmp_path / "a" / "b" / "instances.json", document)
    before = tree(tmp_path)
    images, _ = corrected(file, tmp_path / "x" / "y" / "z" / "new")
    assert [image.size for image in images] == [SIZE, SIZE]
    assert all(name.startswith("x/y/z/new/") for name in tree(tmp_path).keys() - before.keys())
