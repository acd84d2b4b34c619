import pytest
from data.exports import SCENE, Read, expected, photo, photos, write, yolo, yolo_line

from conceptlens.data.formats import FROM_BOX
from conceptlens.errors import ConceptLensError

NAMES = "names: [car, vélo]\n"


def labels(folder):
    for name, objects in SCENE.items():
        write(folder / f"{name}.txt", "\n".join(yolo_line(id, box, True) for id, box in objects))


def test_boxes_and_polygons_mix_and_an_image_may_have_no_file(tmp_path):
    file = yolo(tmp_path)
    write(tmp_path / "images" / "val" / "c.jpg", photo())
    read = Read(file)
    assert read.shows() and read.dataset.categories == {0: "car", 1: "vélo"}
    assert read.tally.items == {FROM_BOX: ["a.jpg #2"], "image without labels": ["c.jpg"]}
    assert read.images[0].regions[1].box == pytest.approx((30, 0, 40, 6), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (NAMES, ["car", "vélo"]),
        ("names:\n- no\n- 010\n", ["no", "010"]),
        ("names: {'1': b, '0': a}\ntest:\n", ["a", "b"]),
        ("nc: 2\n", ["class_0", "class_1"]),
    ],
)
def test_names(tmp_path, text, names):
    file = write(yolo(tmp_path), "val: images/val\n" + text)
    assert Read(file).shows(expected([None, *names]))


def test_a_wrong_count_of_names_is_refused(tmp_path):
    with pytest.raises(ConceptLensError, match="2 names but nc: 3"):
        Read(write(yolo(tmp_path), "val: images/val\nnc: 3\n" + NAMES))


@pytest.mark.parametrize(
    "paths",
    [
        "val: ../valid/images",
        "path: ../datasets/set\nval: valid/images",
        "path: /content/set\nval: [valid/images]",
        "val: C:\\data\\set\\valid\\images",
        "train: valid/images\nval: valid/images",
        "val: val.txt",
    ],
)
def test_paths_written_elsewhere_are_found(tmp_path, paths):
    root = tmp_path / "set"
    photos(root / "valid" / "images")
    labels(root / "valid" / "labels")
    write(root / "val.txt", "./valid/images/a.jpg\r\n\r\n/home/me/set/valid/images/b.jpg\r\n")
    read = Read(write(root / "data.yaml", f"{paths}\n{NAMES}"))
    assert read.shows() and read.names == ["a.jpg", "b.jpg"] and "skipped" not in read.notes
    assert Read(root / "valid").shows()


def test_splits_keep_their_images_names(tmp_path):
    yolo(tmp_path, "train")
    file = write(yolo(tmp_path), f"train: images/train\nval: images/val\ntest: images/test\n{NAMES}")
    assert Read(file).names == ["train/a.jpg", "train/b.jpg", "val/a.jpg", "val/b.jpg"]
    assert "split not found: test" in Read(file).notes
    assert Read(file, split="valid").names == ["val/a.jpg", "val/b.jpg"]


@pytest.mark.parametrize(
    ("images", "texts", "classes", "data"),
    [
        ("images", "labels", "classes.txt", "."),
        ("images", "labels", "labels/classes.txt", "labels"),
        (".", ".", "classes.txt", "."),
        ("obj_train_data", "obj_train_data", "obj.names", "."),
    ],
)
def test_a_class_list_serves_in_place_of_the_yaml(tmp_path, images, texts, classes, data):
    photos(tmp_path / images)
    labels(tmp_path / texts)
    write(tmp_path / classes, "car\nvélo\n")
    assert Read(tmp_path / data).shows()


@pytest.mark.parametrize(
    "line",
    [
        "1.0\t1.25e-1  .75 +0.25 0.5 ",
        "1 0.125 0.75 0.25 0.5\n1 0.125 0.75 0.25 0.5",
        "1 -.1 .5 .25 .5 .25 1.1 -.1 1.1",
    ],
)
def test_number_spellings_repeats_and_polygons_that_leave_the_image(tmp_path, line):
    file = yolo(tmp_path)
    write(tmp_path / "labels" / "val" / "b.txt", line)
    read = Read(file)
    assert read.shows() and len(read.images[1].regions) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0,125 0,75 0,25 0,5", "'0,125'"),
        ("1 5 18 10 12", "not shares between 0 and 1"),
        ("2 0.5 0.5 0.1 0.1", "does not name"),
        ("0.5 0.5 0.5 0.1 0.1", "not a whole number"),
        ("1 0.5 0.5 0.1 0.1 93", "5 numbers after the class"),
    ],
)
def test_a_bad_line_costs_its_image_and_is_named(tmp_path, line, message):
    file = yolo(tmp_path)
    write(tmp_path / "labels" / "val" / "b.txt", f"1 0.125 0.75 0.25 0.5\n\n{line}\n")
    read = Read(file)
    assert read.names == ["a.jpg"] and message in read.notes and "b.txt, line 3" in read.notes


def test_pose_labels_give_their_boxes(tmp_path):
    file = write(yolo(tmp_path), f"val: images/val\nkpt_shape: [2, 2]\n{NAMES}")
    for name, objects in SCENE.items():
        lines = (f"{yolo_line(id, box, True)} 0.1 0.1 0.9 0.9" for id, box in objects)
        write(tmp_path / "labels" / "val" / f"{name}.txt", "\n".join(lines))
    assert Read(file).shows()
