"""Finding images, pairing them with masks, and naming the formats that are not read."""

import shutil

import numpy as np
import pytest
from data import exports
from data.exports import NAMES, SCENE, Read, class_ids, expected, photo, photos, write

from conceptlens.errors import ConceptLensError

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("images/ISIC_{}.jpg", "ground_truth/ISIC_{}_segmentation.png"),
        ("images/img{}.jpg", "masks/mask{}.png"),
        ("training/images/{}_training.tif", "training/gt/{}_manual1.gif"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("{}.jpg", "{}_gt.png"),
        ("PNGImages/Ped{}.png", "PedMasks/Ped{}_mask.png"),
        ("images/train/{}.jpg", "masks/{}.png"),
        ("train/{}.jpg", "trainannot/{}.png"),
        ("images/Scan_{}.jpg", "masks/scan_{}.png"),
    ],
)
def test_names_may_differ_by_a_prefix_a_suffix_or_a_folder(tmp_path, image, mask):
    for number, name in enumerate(SCENE, 9):
        write(tmp_path / image.format(number), photo(number))
        write(tmp_path / mask.format(number), exports.palette(class_ids(name)))
    read = Read(tmp_path, class_names=NAMES)
    regions = {"9" in each.name: len(each.regions) for each in read.images}
    assert regions == {True: 2, False: 1} and "skipped" not in read.notes


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["img_1"], ["mask_2"]),
        (["frame_cat"], ["frame_dog"]),
        (["test/1", "test/2"], ["val/1", "val/2"]),
        (["1", "2"], ["car/1", "bus/2"]),
    ],
)
def test_other_numbers_names_splits_and_classes_are_not_paired(tmp_path, images, masks):
    for image, mask in zip(images, masks, strict=True):
        write(tmp_path / "images" / f"{image}.jpg", photo())
        write(tmp_path / "masks" / f"{mask}.png", class_ids("a"))
    with pytest.raises(ConceptLensError, match="has the name of an image"):
        Read(tmp_path)


def test_segnets_folders_with_splits(tmp_path):
    for split in ("train", "val"):
        photos(tmp_path / split)
        for name in SCENE:
            write(tmp_path / f"{split}annot" / f"{name}.png", class_ids(name))
    write(tmp_path / "classes.txt", "\n".join(NAMES))
    assert [image.split for image in Read(tmp_path).images] == ["train", "train", "val", "val"]
    assert Read(tmp_path, split="val").shows() and Read(tmp_path / "valannot").shows()


def test_cityscapes_files_in_other_folders(tmp_path):
    for split in ("train", "test"):
        write(tmp_path / f"{split}_img" / f"{split}town_1_leftImg8bit.png", photo())
        ids = np.uint8([7, 26, 33])[class_ids("a")]
        write(tmp_path / f"{split}_label" / f"{split}town_1_gtFine_labelIds.png", ids)
    [image] = Read(tmp_path, split="train").images
    assert [each.concept for each in image.regions] == ["road", "car", "bicycle"] and image.split == "train"
    assert not any(each.crowd for each in image.regions)


def test_a_label_mapping_applies_however_the_masks_are_opened(tmp_path):
    file = exports.mask_yaml(tmp_path)
    assert Read(file).dataset.categories == {0: "car", 1: "vélo"}
    assert Read(file, class_names=["x", "y"]).shows(expected([None, "x", "y"]))
    (tmp_path / "truth").rename(tmp_path / "masks")
    write(file, file.read_text("utf-8").replace("masks_dir: truth\n", ""))
    assert Read(file).shows() and Read(tmp_path).shows() and Read(file).images[0].void
    write(file, file.read_text("utf-8").replace("22: 1", "22: 0"))
    assert Read(file).shows(expected([None, "car", "car"])) and len(Read(file).images[0].regions) == 1


def test_a_yaml_file_with_images_and_masks_for_each_split(tmp_path):
    for split in ("train", "val"):
        photos(tmp_path / "images" / split)
        for name in SCENE:
            write(tmp_path / "task" / "masks" / split / f"{name}.png", class_ids(name))
    entries = "".join(
        f"{each}:\n  images: ../images/{each}\n  masks: masks/{each}\n" for each in ("train", "val")
    )
    file = write(tmp_path / "task" / "config.yaml", f"{entries}classes: [unlabeled, car, vélo]")
    read = Read(file, split="val")
    assert read.shows() and read.names == ["val/a.jpg", "val/b.jpg"] and len(Read(tmp_path).images) == 4


def test_datumaros_names_and_colours(tmp_path):
    colours = [[0, 0, 0], [64, 128, 64], [9, 9, 200]]
    photos(tmp_path / "images")
    for name in SCENE:
        write(tmp_path / "masks" / f"{name}.png", np.uint8(colours)[class_ids(name)])
    write(
        tmp_path / "dataset_meta.json", {"label_map": dict(enumerate(NAMES)), "segmentation_colors": colours}
    )
    assert Read(tmp_path).shows()


def test_mvtecs_defects_products_and_good_images(tmp_path):
    for product in ("tile", "wood"):
        exports.mvtec(tmp_path / product)
        for split in ("train", "test"):
            write(tmp_path / product / split / "good" / "a.png", photo())
    read = Read(tmp_path / "tile")
    assert [(each.split, len(each.regions)) for each in read.images] == [
        ("test", 1),
        ("test", 0),
        ("test", 1),
        ("train", 0),
    ]
    masks_alone = Read(tmp_path / "tile" / "ground_truth", images=tmp_path / "tile" / "test")
    assert masks_alone.masks.keys() == read.masks.keys() == {("a", "car"), ("b", "vélo")}
    assert {concept for _, concept in Read(tmp_path).masks} == {
        "tile/car",
        "tile/vélo",
        "wood/car",
        "wood/vélo",
    }


def test_images_further_from_their_label_file(tmp_path):
    photos(tmp_path / "images" / "val")
    write(tmp_path / "images" / "train" / "a.jpg", photo(5))
    file = write(tmp_path / "task" / "annotations" / "instances_val.json", exports.coco_document())
    for data in (tmp_path, file):
        read = Read(data)
        assert read.shows() and read.images[0].path.parent.name == "val"


def test_images_that_were_converted_are_found_and_masks_are_not_taken_for_them(tmp_path):
    root = tmp_path / "set"
    file = write(root / "instances.json", exports.coco_document())
    photos(root / "masks", ".png")
    with pytest.raises(ConceptLensError, match="None of the images"):
        Read(file)
    photos(root / "images", ".png")
    assert Read(file).shows() and "found with another suffix" in Read(file).notes


def test_yolo_labels_in_another_folder_or_named_with_the_images_suffix(tmp_path):
    file = exports.yolo(tmp_path)
    for label in (tmp_path / "labels" / "val").iterdir():
        label.rename(label.with_suffix(".jpg.txt"))
    assert Read(file).shows() and "skipped" not in Read(file).notes
    shutil.move(tmp_path / "labels", tmp_path / "annotations")
    assert Read(file).shows() and "labels were found by their names" in Read(file).notes
    (tmp_path / "annotations" / "val").rename(tmp_path / "annotations" / "train")
    with pytest.raises(ConceptLensError, match="2 × image without labels"):
        Read(file)
    shutil.move(tmp_path / "annotations", tmp_path / "runs" / "detect" / "predict")
    with pytest.raises(ConceptLensError, match="has a YOLO text file"):
        Read(file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("via.json", {"a.jpg9": {"regions": [{"shape_attributes": {"name": "rect"}}]}}, "VIA.*COCO"),
        ("via.csv", "filename,file_size,region_shape_attributes\na.jpg,9,{}", "VIA.*COCO"),
        ("labelTxt/a.txt", "imagesource:GoogleEarth\ngsd:0.1\n1 2 9 2 9 8 1 8 ship 0\n", "DOTA.*YOLO"),
        ("labels/a.txt", "1.5 2 9 2 9 8 1.5 8 small-vehicle 0\n", "DOTA"),
        ("street/a.json", {"annotation": {"imsize": [24, 40, 3], "object": []}}, "ADE20K.*COCO"),
        ("ds/ann/a.jpg.json", {"size": {}, "objects": [{"classTitle": "car"}]}, "Supervisely.*COCO"),
        (
            "ml.json",
            [{"image": "a.jpg", "annotations": [{"label": "car", "coordinates": {}}]}],
            "CreateML.*COCO",
        ),
        ("default.json", {"categories": {}, "items": [{"annotations": [{"label_id": 0}]}]}, "Datumaro.*COCO"),
    ],
)
def test_formats_that_are_not_read_are_named(tmp_path, name, content, message):
    for folder in ("street", "beach"):
        photos(tmp_path / folder)
    if "ADE" in message:
        write(tmp_path / "street" / "a_seg.png", class_ids("a"))
    for data in (tmp_path, write(tmp_path / name, content)):
        with pytest.raises(ConceptLensError, match=message):
            Read(data)


def test_dota_labels_with_a_data_yaml_are_not_taken_for_yolo(tmp_path):
    photos(tmp_path / "train" / "images")
    write(tmp_path / "train" / "labelTxt" / "a.txt", "1 2 9 2 9 8 1 8 ship 0\n")
    with pytest.raises(ConceptLensError, match="DOTA"):
        Read(write(tmp_path / "data.yaml", "train: train/images\nnames: [ship]"))


@pytest.mark.parametrize("writer", [exports.yolo, exports.class_folders, exports.csv_classes])
def test_heic_images_are_named_until_they_are_converted(tmp_path, writer):
    if (file := writer(tmp_path)).suffix == ".csv":
        write(file, file.read_text("utf-8").replace(".jpg", ".heic"))
    images = sorted(tmp_path.rglob("*.jpg"))
    for image in images:
        write(image.with_suffix(".heic"), HEIC)
    read = Read(tmp_path)
    assert [each.path for each in read.images] == images and "skipped" not in read.notes
    for image in images:
        image.unlink()
    with pytest.raises(ConceptLensError, match=r"HEIC.*JPEG"):
        Read(tmp_path)
