"""Labels that give each image a class: class folders, CSV files, tags and choices."""

import json

import pytest
from data import exports
from data.exports import CLASSES, Read, class_ids, photo, photos, whole_images, write

from conceptlens.errors import ConceptLensError


def images(root, *names):
    for seed, name in enumerate(names):
        write(root / name, photo(seed))
    return root


def found(read):
    return [(image.name, image.split, *(each.concept for each in image.regions)) for image in read.images]


def test_class_folders_are_numbered_as_torchvision_numbers_them(tmp_path):
    read = Read(images(tmp_path, "b/1.jpg", "B2/deep/1.jpg", "a/1.jpg", "loose.jpg"))
    assert read.dataset.categories == {0: "B2", 1: "a", 2: "b"}
    assert found(read) == [("B2/deep/1.jpg", None, "B2"), ("a/1.jpg", None, "a"), ("b/1.jpg", None, "b")]
    assert read.tally.items == {"skipped, image in no class folder": ["loose.jpg"]}


def test_splits_keep_their_classes_ids(tmp_path):
    images(tmp_path, "training/cat/1.jpg", "training/dog/1.jpg", "valid/dog/1.jpg", "test/1.jpg")
    assert [split for _, split, _ in found(Read(tmp_path))] == ["train", "train", "val"]
    read = Read(tmp_path, split="val")
    assert found(read) == [("valid/dog/1.jpg", "val", "dog")] and read.dataset.categories == {
        0: "cat",
        1: "dog",
    }


@pytest.mark.parametrize("names", [("train", "bus"), ("with_mask", "without_mask"), ("mask", "nomask")])
def test_a_class_may_be_named_like_a_split_or_like_masks(tmp_path, names):
    read = Read(images(tmp_path, *(f"{name}/{number}.jpg" for name in names for number in (1, 2))))
    assert {each[1:] for each in found(read)} == {(None, name) for name in names}


def test_masks_in_a_folder_of_any_name_are_not_a_class(tmp_path):
    photos(tmp_path / "rgb")
    for name in "ab":
        write(tmp_path / "semantic" / f"{name}.png", class_ids(name))
    with pytest.raises(ConceptLensError, match="semantic seems to hold the masks"):
        Read(tmp_path)
    assert Read(tmp_path / "semantic", images=tmp_path / "rgb", class_names=exports.NAMES).shows()


def test_splits_without_classes_are_no_labels(tmp_path):
    with pytest.raises(ConceptLensError, match="No labels were recognised"):
        Read(images(tmp_path, "train/1.jpg", "val/1.jpg"))


def test_a_study_and_predictions_among_the_classes_are_not_labels(tmp_path):
    exports.class_folders(tmp_path)
    write(images(tmp_path / "study", "figure.png") / "manifest.json", {})
    for name in ("predictions.csv", "resnet.csv"):
        write(tmp_path / name, "file,label\ncar/a.jpg,bus\nvélo/b.jpg,bus")
    assert Read(tmp_path).shows(whole_images()) and "file that is not read" in Read(tmp_path).notes


def test_a_class_list_names_numbers_and_orders_names(tmp_path):
    read = Read(images(tmp_path / "numbers", "0/a.jpg", "1/b.jpg"), class_names=["car", "vélo"])
    assert read.shows(whole_images())
    exports.class_folders(tmp_path / "names")
    assert Read(tmp_path / "names", class_names=["vélo", "car"]).dataset.categories == {0: "vélo", 1: "car"}
    with pytest.raises(ConceptLensError, match="Leave out --boxes"):
        Read(tmp_path / "names", boxes=True)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,car\nb.jpg,vélo",
        "My labels;\n\nImage Name;Class\na.jpg;car\n;\nb.jpg;vélo;",
        'id\tlabel\na\t"car"\nb\tvélo',
        ",path,class_id,class_name\n0,C:\\set\\images\\a.jpg,5,car\n1,C:\\set\\images\\b.jpg,7,vélo",
        "filename, car, vélo\na.jpg, 1, 0\nb.jpg, 0, 1",
    ],
)
def test_tables_of_file_and_label(tmp_path, text):
    file = write(exports.csv_classes(tmp_path), text)
    assert Read(file).shows(whole_images()) and Read(tmp_path).shows(whole_images())


def test_numbers_in_a_table_are_their_own_ids(tmp_path):
    file = write(exports.csv_classes(tmp_path), "file,label\na.jpg,10.0\nb.jpg,2")
    assert Read(file).dataset.categories == {10: "10", 2: "2"}
    assert Read(file, class_names={10: "car", 2: "vélo"}).shows(whole_images())


def test_splits_in_a_column_or_in_a_table_each(tmp_path):
    file = write(exports.csv_classes(tmp_path), "file,label,split\na.jpg,car,Training\nb.jpg,vélo,valid")
    assert [each[1] for each in found(Read(file))] == ["train", "val"]
    assert Read(file, split="val").names == ["b.jpg"]
    file.unlink()
    write(tmp_path / "train.csv", "file,label\na.jpg,car")
    write(tmp_path / "val.csv", "file,label\nb.jpg,vélo")
    write(tmp_path / "sample_submission.csv", "file,label\nb.jpg,car")
    read = Read(tmp_path)
    assert found(read) == [("train/a.jpg", "train", "car"), ("val/b.jpg", "val", "vélo")]
    assert read.dataset.categories == {0: "car", 1: "vélo"}


def test_rows_that_give_no_one_class_are_counted(tmp_path):
    images(tmp_path / "images", "c.jpg", "d.jpg")
    text = "file,label\na.jpg,car\nb.jpg,car\nb.jpg,bus\nc.jpg,\nd.jpg,car, red\n,car"
    read = Read(write(exports.csv_classes(tmp_path), text))
    assert read.names == ["a.jpg"]
    for reason in ("several classes: b.jpg", "without a class: c.jpg", "line 6, labels.csv, line 7"):
        assert reason in read.notes


def test_a_table_of_objects_is_not_read_as_classes(tmp_path):
    with pytest.raises(ConceptLensError, match="labels objects"):
        Read(write(exports.csv_classes(tmp_path), "ImageId,ClassId,EncodedPixels\na.jpg,1,1 5"))


def test_tags_choices_and_metadata_give_classes(tmp_path):
    photos(tmp_path)
    tags = "".join(
        f'<image name="{name}.jpg"><tag label="{label}"/></image>' for name, label in CLASSES.items()
    )
    results = {name: [exports.label_studio_result("choices", label)] for name, label in CLASSES.items()}
    files = {
        "annotations.xml": exports.cvat_text(tags),
        "full.json": [
            {"data": {"image": f"{name}.jpg"}, "annotations": [{"result": results[name]}]} for name in CLASSES
        ],
        "min.json": [
            {"image": f"{name}.jpg", "choice": label, "annotator": 1} for name, label in CLASSES.items()
        ],
        "metadata.jsonl": "\n".join(
            json.dumps({"file_name": f"{n}.jpg", "label": c}) for n, c in CLASSES.items()
        ),
    }
    for name, content in files.items():
        read = Read(write(tmp_path / name, content))
        assert read.shows(whole_images()) and read.dataset.kind == "classes"


def test_a_classifiers_data_set_from_python():
    class Labelled(list):
        classes = tuple(CLASSES.values())

    for data in (
        Labelled([(photo(), 0, "a"), (photo(1), 1, "b")]),
        [(photo(), c, n) for n, c in CLASSES.items()],
    ):
        read = Read(data)
        assert read.shows(whole_images()) and read.dataset.kind == "classes"


@pytest.mark.parametrize(
    ("name", "classes", "count"), [("trashnet", 6, 1068), ("cifar10", 10, 1000), ("mnist", 10, 1000)]
)
def test_real_class_folders(real_data, name, classes, count):
    dataset = exports.open_dataset(real_data / name)
    assert (dataset.format, len(dataset.categories), dataset.length) == ("class-folders", classes, count)


def test_a_tables_only_other_column_holds_labels_if_they_repeat(tmp_path):
    file = write(exports.csv_classes(tmp_path), "id,breed\na,pug\nb,pug")
    assert Read(tmp_path).shows(whole_images({"a": "pug", "b": "pug"}))
    with pytest.raises(ConceptLensError, match="no columns of files and their labels"):
        Read(write(file, "file_name,text\na.jpg,A pug sleeps\nb.jpg,A pug runs"))


def test_names_that_may_be_one_class_are_pointed_out(tmp_path):
    read = Read(write(exports.csv_classes(tmp_path), "a.jpg,path\nb.jpg,Path."))
    assert len(read.masks) == 2 and "kept apart: Path. and path" in read.notes


def test_splits_that_were_unpacked_into_a_folder_of_their_own_name(tmp_path):
    names = ("seg_train/seg_train/a/1.jpg", "seg_train/seg_train/b/1.jpg", "seg_pred/seg_pred/1.jpg")
    read = Read(images(tmp_path, *names))
    assert [each[1:] for each in found(read)] == [
        ("train", "a"),
        ("train", "b"),
    ] and "no class folder" in read.notes
