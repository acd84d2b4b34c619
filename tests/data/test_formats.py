"""What holds for every format."""

import codecs
import os
import re
import shutil
import subprocess
import sys
import unicodedata
from itertools import product

import numpy as np
import pytest
from data import exports
from data.exports import SCENE, WRITERS, Read, write

from conceptlens.data import masks
from conceptlens.data.formats import FORMATS, FROM_BOX, open_dataset
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError

each_format = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
OF_CLASSES = (exports.class_folders, exports.csv_classes)
WITHOUT_SIZES = (exports.yolo, exports.kitti, exports.hugging_face, *OF_CLASSES)
WITHOUT_IMAGES_OPTION = (exports.class_folders, exports.mask_yaml)
TEXT = (".json", ".txt", ".yaml", ".xml", ".csv", ".jsonl")


def wanted(writer):
    if writer in OF_CLASSES:
        return exports.whole_images()
    if writer is exports.mvtec:
        return {key: exports.expected()[key] for key in exports.CLASSES.items()}
    return exports.expected([None, "car", "bicycle"]) if writer is exports.cityscapes else exports.expected()


def image_file(root, stem):
    return next(p for p in sorted(root.rglob(f"{stem}*")) if p.suffix == ".jpg" or "leftImg8bit" in p.name)


@each_format
@pytest.mark.parametrize("override", [False, True])
def test_every_format_gives_the_same_masks(tmp_path, writer, override):
    writer(tmp_path)
    read = Read(tmp_path, format=WRITERS[writer] if override else None)
    assert read.shows(wanted(writer))
    assert (read.dataset.format, read.dataset.length) == (WRITERS[writer], 2)
    assert "skipped" not in read.notes


@each_format
def test_a_relative_path_and_a_wrapping_folder_change_nothing(tmp_path, monkeypatch, writer):
    writer(tmp_path / "download" / "export")
    monkeypatch.chdir(tmp_path / "download" / "export")
    assert Read(".").shows(wanted(writer))
    assert Read("..").shows(wanted(writer))
    assert all(image.path.is_absolute() for image in Read(".").images)


@each_format
@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
        lambda text: unicodedata.normalize("NFD", text).rstrip().encode(),
    ],
    ids=["windows", "old-mac", "blank-lines", "decomposed-accents"],
)
def test_text_saved_by_other_systems_reads_the_same(tmp_path, writer, save):
    writer(tmp_path)
    for file in [path for path in tmp_path.rglob("*") if path.suffix in TEXT]:
        file.write_bytes(save(file.read_text(encoding="utf-8")))
    assert Read(tmp_path).shows(wanted(writer))


@each_format
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_read_the_same_or_name_the_cause(tmp_path, writer, encoding):
    writer(tmp_path)
    for file in [path for path in tmp_path.rglob("*") if path.suffix in TEXT]:
        file.write_bytes(file.read_text(encoding="utf-8").encode(encoding))
    try:
        read = Read(tmp_path)
    except ConceptLensError as error:
        assert "UTF-8" in str(error)
    else:
        assert read.shows(wanted(writer))


@each_format
@pytest.mark.parametrize("fault", ["missing", "empty", "pipe", "no image"])
def test_an_unreadable_image_is_skipped_and_named(tmp_path, writer, fault):
    if (writer, fault) == (exports.class_folders, "missing"):
        pytest.skip("in class folders, a missing image leaves no label behind")
    writer(tmp_path)
    path = image_file(tmp_path, "b")
    path.unlink()
    if fault == "pipe":
        os.mkfifo(path)
    elif fault != "missing":
        path.write_bytes(b"" if fault == "empty" else b"<html>Not found</html>")
    read = Read(tmp_path)
    assert read.shows({key: mask for key, mask in wanted(writer).items() if key[0] == "a"})
    [names] = [names for reason, names in read.tally.items.items() if reason.startswith("skipped, image")]
    assert len(names) == 1 and re.match(r"(\S*/)?b(\b|_)", names[0])


@each_format
def test_no_readable_image_is_an_error(tmp_path, writer):
    writer(tmp_path)
    for stem in SCENE:
        image_file(tmp_path, stem).write_bytes(b"broken")
    with pytest.raises(ConceptLensError, match=r"(?s)No labelled image.*2 × skipped, image damaged"):
        Read(tmp_path)


@pytest.mark.parametrize("writer", [each for each in WRITERS if each not in WITHOUT_SIZES])
def test_labels_for_another_size_are_never_stretched(tmp_path, writer):
    writer(tmp_path)
    write(image_file(tmp_path, "b"), exports.photo(size=(48, 80)))
    read = Read(tmp_path)
    assert len(read.images) == 1
    assert "labels and image differ in size" in read.notes and "48 high and 80 wide" in read.notes


@each_format
def test_clutter_is_ignored(tmp_path, writer):
    writer(tmp_path)
    for folder in [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]:
        for name in (
            ".DS_Store",
            "Thumbs.db",
            "._a.jpg",
            "._a.json",
            "._a.png",
            "__MACOSX/a.png",
            ".git/a.xml",
        ):
            write(folder / name, b"\0\5\26\7")
        (folder / "loop").symlink_to(folder / "loop")
    read = Read(tmp_path)
    assert read.shows(wanted(writer))
    assert "skipped" not in read.notes


@each_format
def test_images_elsewhere(tmp_path, writer):
    writer(tmp_path / "labelled" / "set")
    elsewhere = tmp_path / "far" / "away"
    elsewhere.mkdir(parents=True)
    for stem in SCENE:
        image = image_file(tmp_path / "labelled", stem)
        shutil.move(image.parent if writer is exports.mvtec else image, elsewhere)
    options = {
        "images": elsewhere,
        "format": WRITERS[writer] if writer in (exports.class_folders, exports.mvtec) else None,
    }
    if writer in WITHOUT_IMAGES_OPTION:
        with pytest.raises(ConceptLensError, match="Leave out --images"):
            Read(tmp_path / "labelled" / "set", **options)
    else:
        assert Read(tmp_path / "labelled" / "set", **options).shows(wanted(writer))


def test_every_format_has_a_writer():
    assert set(WRITERS.values()) == set(FORMATS)


@each_format
@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ({"class_names": {0: "x", 1: "y", 2: "z"}}, "--class-names"),
        ({"mask_values": "binary"}, "--mask-values"),
        ({"split": "minival"}, "split"),
    ],
)
def test_an_option_is_used_or_refused(tmp_path, writer, option, flag):
    writer(tmp_path)
    try:
        read = Read(tmp_path, **option)
    except ConceptLensError as error:
        assert flag in str(error)
    else:
        assert read.masks.keys() != Read(tmp_path).masks.keys()


@each_format
def test_the_kind_of_the_labels_and_the_split_of_a_folder(tmp_path, writer):
    writer(tmp_path / "valid")
    read = Read(tmp_path / "valid")
    semantic = writer in (exports.mask_folders, exports.mask_yaml, exports.mvtec)
    assert read.dataset.kind == ("classes" if writer in OF_CLASSES else "semantic" if semantic else "objects")
    own = {exports.kitti: "train", exports.hugging_face: "train", exports.mvtec: "test"}
    assert {image.split for image in read.images} == {own.get(writer, "val")}


@each_format
def test_names_that_differ_by_invisible_characters_are_one_concept(tmp_path, writer):
    writer(tmp_path)
    for file in [path for path in tmp_path.rglob("*") if path.suffix in TEXT]:
        write(file, file.read_text(encoding="utf-8").replace("vélo", "vé\u00adlo\u200b\u200d", 1))
    assert Read(tmp_path).shows(wanted(writer))


def test_only_joiners_that_shape_a_script_stay_in_a_name():
    assert clean_name("\ufefftraffic\u00a0 light\u200e\t") == "traffic light"
    for name in ("می\u200cخواهم", "👩\u200d🚒"):
        assert clean_name(f"{name}\u200c") == name


def test_boxes_replace_masks_on_request(tmp_path):
    document = exports.coco_document()
    document["annotations"][3]["segmentation"] = [[0, 12, 10, 12, 10, 14, 2, 14, 2, 24, 0, 24]]
    file = exports.coco(tmp_path, document)
    assert Read(file).masks["b", "vélo"].sum() == 40
    read = Read(file, boxes=True)
    assert read.shows() and len(read.tally.items[FROM_BOX]) == 4


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("nothing", {}, "is no file or folder"),
        ("images", {}, "No labels were recognised"),
        ("set.zip", {}, "Unpack it first"),
        ("images/a.jpg", {}, "is no label file"),
        ("results.json", {}, "A COCO label file holds"),
        ("cut.json", {}, "not valid JSON.*line 1"),
        ("instances.json", {"format": "cocoa"}, "Unknown format"),
        ("instances.json", {"images": "nowhere"}, "--images takes a folder"),
        ("instances.json", {"split": "val"}, "Leave out --split"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, data, options, message):
    root = exports.coco(tmp_path / "one" / "set").parent
    write(root / "set.zip", b"PK")
    write(root / "results.json", [{"image_id": 1, "score": 0.5}])
    write(root / "cut.json", '{"images": [')
    with pytest.raises(ConceptLensError, match=message):
        Read(root / data, **options)


@each_format
def test_the_wrong_format_is_a_users_error(tmp_path, writer):
    file = writer(tmp_path)
    for path, format in product((tmp_path, file), FORMATS):
        try:
            read = Read(path, format=format)
        except ConceptLensError:
            continue
        assert read.masks and read.dataset.format == format


def test_opening_reads_no_image_and_draws_no_mask(tmp_path, monkeypatch):
    file = exports.coco(tmp_path)
    monkeypatch.setattr(masks, "coco", None)
    monkeypatch.setattr("PIL.Image.open", None)
    assert open_dataset(file).length == 2


def test_labels_are_read_without_heavy_libraries():
    code = "import sys, conceptlens.data.formats; print(*{'torch', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("name", "format", "images", "regions"),
    [
        ("coco-panoptic", "coco-panoptic", 2, 50),
        ("cvat-coco", "coco", 6, 29),
        ("labelme", "labelme", 3, 12),
        ("labelme-coco", "coco", 3, 12),
        ("labelme-voc", "voc", 3, 12),
        ("roboflow-coco", "coco", 6, 205),
        ("voc", "voc", 3, 5),
        ("yolo-seg", "yolo", 2, 3),
    ],
)
def test_real_exports_open_by_their_path(real_data, name, format, images, regions):
    read = Read(real_data / "exports" / name)
    assert (read.dataset.format, len(read.images), read.notes) == (format, images, "")
    assert sum(len(image.regions) for image in read.images) == regions


def test_the_three_labelme_forms_agree(real_data):
    first, *others = (Read(real_data / "exports" / f"labelme{form}") for form in ("", "-coco", "-voc"))
    for other in others:
        assert other.masks.keys() == first.masks.keys()
        for key, mask in first.masks.items():
            assert np.sum(mask & other.masks[key]) / np.sum(mask | other.masks[key]) > 0.9
