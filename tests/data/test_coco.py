import json
import random

import numpy as np
import pytest
from data import exports
from data.exports import SIZE, Read, coco, coco_document, expected, filled, photo, photos, write
from PIL import Image
from pycocotools.coco import COCO

from conceptlens.data import masks
from conceptlens.data.formats import FROM_BOX
from conceptlens.errors import ConceptLensError


def with_last(tmp_path, **fields):
    """The scene with the one annotation of image b changed."""
    document = coco_document()
    document["annotations"][-1] |= fields
    return Read(coco(tmp_path, document))


def test_real_masks_equal_those_of_pycocotools(real_data):
    file = real_data / "coco" / "instances.json"
    reference, read = COCO(file), Read(file)
    regions = [region for image in read.images for region in image.regions]
    assert len(regions) == len(reference.anns)
    for region in regions:
        annotation = reference.anns[region.id]
        assert region.mask["counts"] == reference.annToRLE(annotation)["counts"]
        assert region.concept == reference.cats[annotation["category_id"]]["name"]
        assert region.crowd == annotation["iscrowd"]


@pytest.mark.parametrize(
    "segmentation",
    [
        [0, 12, 10, 12, 10, 24, 0, 24],
        [[[0, 12], [10, 12], [10, 24], [0, 24]]],
        [["0", "12.0", 1e1, 12, 10, 24, 0, 24]],
        [[0, 12, 5, 12, 5, 24, 0, 24], [5, 12, 10, 12, 10, 24, 5, 24]],
        [[-9, 12, 10, 12, 10, 30, -9, 30]],
        [[-1e9, 12, 10, 12, 10, 1e9, -1e9, 1e9]],
        {"size": [24, 40], "counts": [12] * 20 + [720]},
        {"size": [24, 40], "counts": [5, 0, 7] + [12] * 19 + [720, 0, 0]},
        {"size": [24.0, 40.0], "counts": masks.encode(filled((0, 12, 10, 24)))["counts"].decode()},
    ],
)
def test_every_spelling_of_a_mask_gives_the_same_string(tmp_path, segmentation):
    [region] = with_last(tmp_path, segmentation=segmentation, bbox=None).images[1].regions
    assert region.mask == masks.encode(filled((0, 12, 10, 24))) and not region.from_box


@pytest.mark.parametrize("segmentation", [[], None, [[]], {}])
def test_the_box_serves_where_there_is_no_mask(tmp_path, segmentation):
    read = with_last(tmp_path, segmentation=segmentation)
    assert read.shows() and read.tally.items[FROM_BOX] == ["b.jpg #3"]
    assert read.images[1].regions[0].box == (0, 12, 10, 24)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"segmentation": [[0, 12, 10, 24]]}, "fewer than three points"),
        ({"segmentation": [[50, 50, 60, 50, 60, 60]]}, "covers no pixel"),
        ({"segmentation": [[0, 0, 9, 9, 5]]}, "not pairs of numbers"),
        ({"segmentation": [[0, 0, 9, 9, 5, float("nan")]]}, "not finite"),
        ({"segmentation": [[0, 0, 40, 24] * 30_000]}, "outline beyond the limit"),
        ({"segmentation": {"size": [24, 40], "counts": [5, 5]}}, "covers 10 of 960"),
        ({"segmentation": {"size": [24, 40], "counts": [970, -10]}}, "damaged run-length"),
        ({"segmentation": {"size": [24, 40], "counts": "é"}}, "damaged run-length"),
        ({"segmentation": {"size": [40, 24], "counts": [0, 960]}}, "differ in size"),
        ({"segmentation": {"size": [10**5, 10**5], "counts": [0, 10**10]}}, "120 million pixels"),
        ({"segmentation": [], "bbox": [1, 2, 3]}, "neither a segmentation nor a box"),
        ({"category_id": 9}, "category that is not listed"),
        ({"image_id": 9}, "image that is not listed"),
    ],
)
def test_a_bad_annotation_costs_only_itself(tmp_path, fields, reason):
    read = with_last(tmp_path, **fields)
    assert read.shows({key: mask for key, mask in expected().items() if key[0] == "a"})
    assert reason in read.notes and "#3" in read.notes


def test_a_short_polygon_leaves_its_annotations_others(tmp_path):
    read = with_last(tmp_path, segmentation=[[1, 1, 2, 2], exports.corners((0, 12, 10, 24))], iscrowd=1)
    assert read.shows() and "1 × skipped, polygon with fewer than three points" in read.notes
    assert read.images[1].regions[0].crowd


@pytest.mark.parametrize("name", ["汽车", "سيارة", "<script>alert(1)</script>", "=1+1", "a, b", "background"])
def test_names_stay_as_they_are_and_ids_start_anywhere(tmp_path, name):
    document = coco_document()
    document["categories"] = [{"id": id, "name": name, "supercategory": "none"} for id in (0, "1")]
    for annotation in document["annotations"]:
        annotation["category_id"] = float(annotation["category_id"] - 1)
        annotation["image_id"] = str(annotation["image_id"])
    read = Read(coco(tmp_path, document))
    assert read.shows(expected([None, name, name]))
    assert (read.dataset.categories, read.dataset.supercategories) == ({0: name, 1: name}, {})


@pytest.mark.parametrize("key", ["images", "categories"])
def test_one_id_with_two_meanings_is_refused(tmp_path, key):
    document = coco_document()
    document[key][1]["id"] = document[key][0]["id"]
    with pytest.raises(ConceptLensError, match=f"two {key} have one id|Two {key} have one id"):
        Read(coco(tmp_path, document))


def test_an_image_listed_twice_has_its_labels_joined(tmp_path):
    document = coco_document()
    document["images"].append(document["images"][0] | {"id": 7})
    document["annotations"][0]["image_id"] = 7
    assert Read(coco(tmp_path, document)).shows()


def test_the_order_of_the_file_does_not_matter(tmp_path):
    document = coco_document()
    first = Read(coco(tmp_path, document)).images
    for records in document.values():
        random.Random(4).shuffle(records)
    assert Read(coco(tmp_path, document)).images == first


@pytest.mark.parametrize(
    ("file", "folder", "prefix"),
    [
        ("labels.json", ".", ""),
        ("labels.json", "images", "./"),
        ("labels.json", "my photos", ""),
        ("labels.json", "images/day/1", "day\\1\\"),
        ("labels.json", "images", "images/"),
        ("labels.json", "images", "C:\\Users\\me\\upload\\"),
        ("labels.json", "images/day", "/data/upload/day/"),
        ("labels.json", "images/Été", "e\u0301TE\u0301/"),
        ("annotations/instances_val2017.json", "val2017", ""),
        ("annotations/instances_val2017.json", "images/val2017", ""),
        ("annotations/instances_default.json", "images/default", ""),
        ("annotations/val.json", "images", "..\\images\\"),
    ],
)
def test_images_are_found(tmp_path, file, folder, prefix):
    root, document = tmp_path / "set", coco_document()
    photos(root / folder)
    for image in document["images"]:
        image["file_name"] = prefix + image["file_name"]
    assert Read(write(root / file, document)).shows()
    assert Read(root).shows()


def test_a_missing_image_is_not_replaced_by_a_namesake(tmp_path):
    photos(tmp_path / "train")
    write(tmp_path / "val" / "a.jpg", photo())
    read = Read(write(tmp_path / "annotations" / "instances_val.json", coco_document()))
    assert [image.path for image in read.images] == [tmp_path / "val" / "a.jpg"]

    document = coco_document()
    document["images"][1]["file_name"] = "night/a.jpg"
    assert Read(coco(tmp_path / "set", document)).names == ["a.jpg"]


def test_two_possible_folders_are_not_guessed_between(tmp_path):
    photos(tmp_path / "set" / "rgb")
    photos(tmp_path / "set" / "thermal")
    file = write(tmp_path / "set" / "labels.json", coco_document())
    with pytest.raises(ConceptLensError, match="Choose one with --images"):
        Read(file)
    assert Read(file, images=tmp_path / "set" / "thermal").images[0].path.parent.name == "thermal"


def test_a_folder_of_splits(tmp_path):
    for split in ("train", "valid"):
        photos(tmp_path / split)
        write(tmp_path / split / "_annotations.coco.json", coco_document())
    write(tmp_path / "test" / "_annotations.coco.json", coco_document() | {"annotations": []})
    read = Read(tmp_path)
    assert read.names == ["train/a.jpg", "train/b.jpg", "val/a.jpg", "val/b.jpg"]
    assert len({image.id for image in read.images}) == 4 and "split without labels: test/" in read.notes
    assert [image.id for image in Read(tmp_path, split="val").images] == [0, 1]
    with pytest.raises(ConceptLensError, match="Unknown split 'dev'"):
        Read(tmp_path, split="dev")


def test_the_publishers_layout_with_only_the_validation_images(tmp_path):
    photos(tmp_path / "val2017")
    for task in ("instances", "captions", "person_keypoints"):
        write(tmp_path / "annotations" / f"{task}_val2017.json", coco_document())
    write(tmp_path / "annotations" / "instances_train2017.json", coco_document())
    read = Read(tmp_path)
    assert (
        read.names == ["a.jpg", "b.jpg"] and "not found: annotations/instances_train2017.json" in read.notes
    )


def test_two_versions_of_the_labels_are_not_guessed_between(tmp_path):
    write(coco(tmp_path).with_name("corrected.json"), coco_document())
    with pytest.raises(ConceptLensError, match=r"Give one: corrected\.json, instances\.json"):
        Read(tmp_path)


@pytest.mark.parametrize(("stored", "upright"), [(SIZE[::-1], True), (SIZE, False)])
def test_the_recorded_size_says_whether_labels_follow_the_exif_rotation(tmp_path, stored, upright):
    file, exif = coco(tmp_path), Image.Exif()
    exif[274] = 6
    Image.fromarray(photo(size=stored)).save(tmp_path / "images" / "a.jpg", exif=exif)
    read = Read(file)
    assert read.shows() and (read.images[0].upright, read.images[0].size) == (upright, SIZE)


def test_panoptic_pixels_without_a_segment_are_void_unless_they_are_most(tmp_path):
    file = exports.panoptic(tmp_path)
    document = json.loads(file.read_bytes())
    for area, is_void in [(400, True), (80, False)]:
        for annotation in document["annotations"]:
            for segment in annotation["segments_info"]:
                segment["area"] = area
        void = Read(write(file, document)).images[1].void
        assert np.array_equal(masks.decode(void), exports.class_ids("b") == 0) if is_void else void is None


def test_panoptic_masks_are_not_taken_for_png_images(tmp_path):
    file = exports.panoptic(tmp_path / "set")
    (tmp_path / "set" / "images").rename(tmp_path / "set" / "photos")
    photos(tmp_path / "set" / "photos", ".png")
    read = Read(write(file, file.read_text(encoding="utf-8").replace(".jpg", ".png")))
    assert read.shows() and read.images[0].path.parent.name == "photos"


def test_panoptic_ids_that_disagree_with_their_png_are_counted(tmp_path):
    file = exports.panoptic(tmp_path)
    read = Read(write(file, file.read_text(encoding="utf-8").replace("140002", "5")))
    assert "not in its PNG: a.jpg #5" in read.notes and "does not list: a.jpg #140002" in read.notes
