"""Files of predictions, as the usual tools and people write them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import NAMES, SIZE, blocks, class_truth, exact_results, grid_truth, mask_truth, truth_of
from PIL import Image

from conceptlens.data import masks
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Region
from conceptlens.errors import ConceptLensError
from conceptlens.failures.readers import coco_results, read_predictions
from conceptlens.failures.scores import evaluate

TRUTH = grid_truth()
MISSED = np.arange(60) % 7 == 0
SPLIT_NAMES = [f"{split}/{number}.png" for split in ("train", "val") for number in range(5)]


def judged(truth, path, classes=None):
    return evaluate(truth, read_predictions(truth, path, classes))


@pytest.fixture
def judge(tmp_path):
    def run(content, truth=TRUTH, name="results.json", classes=None):
        (tmp_path / name).write_text(
            content if isinstance(content, str) else json.dumps(content), "utf-8-sig"
        )
        return judged(truth, tmp_path / name, classes)

    return run


def changed(change, truth=TRUTH):
    return [entry | change(entry) for entry in exact_results(truth, MISSED)]


def assert_planted_misses(found):
    assert found.objects["missed"].tolist() == MISSED.tolist()
    assert found.objects["taken_for"].isna().all() and found.false_detections.empty


def as_mask(entry):
    x, y, width, height = entry["bbox"]
    rle = masks.from_box([x, y, x + width, y + height], SIZE)
    return {"bbox": [], "segmentation": {"size": list(SIZE), "counts": rle["counts"].decode()}}


WORDS = [None, "Bus", "CAR", "dog ", "person"]
SPELLINGS = {
    "plain": lambda entry: {},
    "ids as text": lambda entry: {name: str(entry[name]) for name in ("image_id", "category_id")},
    "ids as floats": lambda entry: {name: float(entry[name]) for name in ("image_id", "category_id")},
    "file names": lambda entry: {"image_id": f"{entry['image_id']:06}.png"},
    "stems": lambda entry: {"image_id": f"{entry['image_id']:06}"},
    "paths beside other ids": lambda entry: {
        "image_id": 1,
        "file_name": f"C:\\x\\{entry['image_id']:06}.PNG",
    },
    "names for ids": lambda entry: {"category_id": WORDS[entry["category_id"]]},
    "names beside other ids": lambda entry: {"category_id": 1, "category_name": WORDS[entry["category_id"]]},
    "classes from 0": lambda entry: {"category_id": entry["category_id"] - 1},
    "scores in percent": lambda entry: {"score": 90},
    "masks": as_mask,
}


@pytest.mark.parametrize("change", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_coco_results_gives_the_same_misses(judge, change):
    assert_planted_misses(judge(changed(change)))


@pytest.mark.parametrize(
    "categories",
    [
        dict(zip([0, 1, 2, 3], NAMES.values(), strict=True)),
        dict(zip([2, 5, 17, 90], NAMES.values(), strict=True)),
    ],
)
def test_classes_counted_from_1_are_recognised(judge, categories):
    found = judge(changed(SPELLINGS["plain"]), replace(TRUTH, categories=categories))
    assert_planted_misses(found)
    assert any("from 1" in note for note in found.notes)


@pytest.mark.parametrize("spelling", ["plain", "classes from 0"])
@pytest.mark.parametrize("unused", ["vehicles", "car"])
def test_roboflows_unused_category_0_changes_nothing(judge, spelling, unused):
    assert_planted_misses(judge(changed(SPELLINGS[spelling]), replace(TRUTH, categories={0: unused} | NAMES)))


def test_frames_named_from_0_are_not_matched_to_the_frame_before(judge):
    """The labels count their images from 1, and Ultralytics writes the number in the file's name."""
    found = judge(changed(SPELLINGS["plain"]), grid_truth(ids=range(1, 11)))
    assert_planted_misses(found)
    assert any("numbers in the images' file names" in note for note in found.notes)
    from_one = grid_truth(ids=range(1, 11))
    assert_planted_misses(judge(exact_results(from_one, MISSED), from_one))


def test_a_whole_coco_file_brings_its_own_ids_and_says_which_images_were_seen(judge):
    entries = changed(
        lambda entry: {"image_id": 9 - entry["image_id"], "category_id": 5 - entry["category_id"]}
    )
    content = {
        "images": [{"id": 9 - number, "file_name": f"images/{number:06}.png"} for number in range(10)],
        "categories": [{"id": 5 - id, "name": name} for id, name in NAMES.items()],
        "annotations": entries,
    }
    assert_planted_misses(judge(content))
    fewer = judge(content | {"images": content["images"][:4]})
    assert len(fewer.objects) == 24 and any("lack of a prediction: 6 images" in note for note in fewer.notes)


@pytest.mark.parametrize("ids", [range(10), [*range(5), *range(5)]], ids=["own ids", "ids counted anew"])
def test_a_file_of_one_split_is_judged_on_that_split(judge, ids):
    truth = grid_truth(SPLIT_NAMES, ids=ids)
    found = judge(exact_results(truth)[30:], truth)
    assert found.value == 1 and set(found.objects["split"]) == {"val"} and not found.splits
    assert any("the images of `train`" in note for note in found.notes)


def test_a_detector_that_calls_everything_a_car_or_never_sees_a_person_is_just_poor(judge):
    objects = judge(changed(lambda entry: {"category_id": 2})).objects[~MISSED]
    assert (objects["missed"] == (objects["concept"] != "car")).all()
    assert set(objects["taken_for"].dropna()) == {"car"}
    named = changed(SPELLINGS["names beside other ids"])
    worst = judge([entry for entry in named if entry["category_name"] != "person"]).concepts.iloc[0]
    assert (worst["concept"], worst["value"], worst["objects"]) == ("person", 0, 30)


def test_a_list_of_classes_names_any_numbering(judge):
    classes = ClassList({5 - id: name for id, name in NAMES.items()})
    assert_planted_misses(
        judge(changed(lambda entry: {"category_id": 5 - entry["category_id"]}), classes=classes)
    )


def corners(entry):
    x, y, width, height = entry["bbox"]
    return {"bbox": [x, y, x + width, y + height]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (corners, "corners"),
        (lambda entry: {"bbox": [2.5 * value for value in entry["bbox"]]}, "Hardly any box"),
        (lambda entry: {"bbox": [value / 128 for value in entry["bbox"]]}, "pixels"),
        (lambda entry: {"image_id": entry["image_id"] + 1000}, "for an image of the study"),
        (lambda entry: {"category_id": 5 - entry["category_id"]}, "numbered differently"),
        (lambda entry: {"category_id": 77}, "none of the study's concepts"),
        (lambda entry: {"score": None}, "Entry 1 has no usable `score`"),
        (lambda entry: {"score": float("nan")} if entry["image_id"] else {}, "Entry 6 has no usable `score`"),
        (lambda entry: {"bbox": [1, 2, 3]}, "`bbox`"),
        (lambda entry: {"bbox": "box"}, "`bbox`"),
        (lambda entry: {"bbox": None, "segmentation": {"size": [9, 9], "counts": "5"}}, "`bbox`"),
        (lambda entry: {"image_id": [1]}, "`image_id`"),
        (lambda entry: {"category_id": 1.5}, "whole number"),
    ],
)
def test_results_that_do_not_fit_are_refused(judge, change, message):
    with pytest.raises(ConceptLensError, match=message):
        judge(changed(change))


@pytest.mark.parametrize(
    "text", ["", "[]", "[1]", '{"annotations": []}', "[{}]", "[" * 100_000], ids=range(6)
)
def test_other_files_are_refused(judge, text):
    with pytest.raises(ConceptLensError, match="Cannot read the predictions"):
        judge(text)


def test_a_file_beyond_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "r.json").open("wb") as file:
        file.truncate(coco_results.MAX_COLLECTION_BYTES + 1)
    with pytest.raises(ConceptLensError, match="beyond the limit"):
        judged(TRUTH, tmp_path / "r.json")


def test_what_is_left_out_or_assumed_is_noted(judge):
    entries = [entry for entry in exact_results(TRUTH) if entry["image_id"] != 3]
    notes = " ".join(judge([*entries, entries[0] | {"image_id": 99}, entries[0] | {"category_id": 40}]).notes)
    assert "1 image, whose objects count as missed: `000003.png`" in notes
    assert "1 prediction for images outside" in notes and "`class 40`" in notes


def test_a_stated_box_that_contradicts_its_mask_gives_way(judge):
    car = Region("car", 0, masks.from_box((50, 40, 70, 60), SIZE), box=(50, 40, 120, 100))
    found = judge(
        [{"image_id": 0, "category_id": 2, "bbox": [50, 40, 20, 20], "score": 1}], truth_of({"a": [car]})
    )
    assert found.value == 1 and any("For 1 annotation" in note for note in found.notes)


def write_yolo(folder, line, truth=TRUTH):
    """`line` takes the class from 0, and the box's centre and size as shares."""
    folder.mkdir(parents=True, exist_ok=True)
    for entry in exact_results(truth, MISSED):
        x, y, width, height = np.divide(entry["bbox"], SIZE[::-1] * 2)
        with (folder / f"{entry['image_id']:06}.txt").open("a") as file:
            file.write(
                line(entry["category_id"] - 1, x + width / 2, y + height / 2, width, height) + "\r\n\r\n"
            )


@pytest.mark.parametrize(
    "line",
    [
        lambda id, x, y, w, h: f"{id} {x} {y} {w} {h} 0.9",
        lambda id, x, y, w, h: f"{id}.0\t{x:e}  {y} {w} {h} 90",
        lambda id, x, y, w, h: f"{id} {x - w / 2} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2} 0.9",
    ],
)
def test_yolo_boxes_and_polygons_give_the_same_misses(tmp_path, line):
    write_yolo(tmp_path / "labels", line)
    Image.new("RGB", (4, 4)).save(tmp_path / "000000.png")  # Ultralytics saves drawn images beside them
    assert_planted_misses(judged(TRUTH, tmp_path))


def test_a_class_list_beside_yolo_files_names_their_classes(tmp_path):
    write_yolo(tmp_path, lambda id, *box: f"{3 - id} {' '.join(map(str, box))} 0.9")
    (tmp_path / "classes.txt").write_text("person\ndog\ncar\nbus\n")
    assert_planted_misses(judged(TRUTH, tmp_path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (lambda id, x, y, w, h: f"{id} {x} {y} {w} {h}", "line 1: there is no score.*save_conf"),
        (lambda id, x, y, w, h: f"{id} {128 * x} {96 * y} {w} {h} 0.9", "not shares"),
        (lambda id, x, y, w, h: f"{id} 0.9 {x} {y} {w} {h}", "Hardly any box|numbered differently"),
        (lambda id, x, y, w, h: f"{id} 0,5 {y} {w} {h} 0.9", "not a number"),
    ],
)
def test_other_yolo_lines_are_refused(tmp_path, line, message):
    write_yolo(tmp_path, line)
    with pytest.raises(ConceptLensError, match=message):
        judged(TRUTH, tmp_path)


LABELS, ANSWERS = blocks(0, range(5))
COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (9, 9, 9)], np.uint8)


def with_palette(ids):
    picture = Image.fromarray(ids)
    picture.putpalette(COLOURS.ravel().tolist())
    return picture


def write_masks(folder, picture=Image.fromarray, name="{}.png", maps=ANSWERS):
    folder.mkdir()
    for image, ids in maps.items():
        picture(ids).save(folder / name.format(image.removesuffix(".jpg")))
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {"picture": with_palette},
        {"picture": lambda ids: Image.fromarray(ids.astype(np.uint16))},
        {"picture": lambda ids: Image.fromarray(ids).convert("RGB")},
        {"picture": lambda ids: Image.fromarray(ids[::2, ::2])},
        {"name": "{}_pred.png"},
    ],
    ids=["palette", "16 bits", "grey as RGB", "half size", "ending"],
)
def test_every_form_of_masks_gives_the_same_score(tmp_path, options):
    truth = mask_truth(LABELS, NAMES)
    plain = judged(truth, write_masks(tmp_path / "plain"))
    assert 0.6 < plain.value == judged(truth, write_masks(tmp_path / "other", **options)).value < 0.9


def test_masks_in_colour_need_their_colours(tmp_path):
    truth = mask_truth(LABELS, NAMES)
    folder = write_masks(tmp_path / "colour", lambda ids: Image.fromarray(COLOURS[ids]))
    with pytest.raises(ConceptLensError, match="name,r,g,b"):
        judged(truth, folder)
    rows = [
        f"{name},{r},{g},{b}"
        for name, (r, g, b) in zip(["background", *NAMES.values()], COLOURS, strict=True)
    ]
    (folder / "classes.csv").write_text("\n".join(["name,r,g,b", *rows]))
    assert judged(truth, folder).value == judged(truth, write_masks(tmp_path / "plain")).value


def test_white_on_black_masks_and_masks_of_some_images(tmp_path):
    labels = {image: (ids == 1).astype(np.uint8) for image, ids in LABELS.items()}
    folder = write_masks(
        tmp_path / "masks", maps={image: 255 * labels[image] for image in ("0.jpg", "1.jpg")}
    )
    found = judged(mask_truth(labels, {1: "crack"}), folder)
    assert found.value == 1 and len(found.images) == 2 and "4 images" in found.notes[0]


def test_masks_are_refused_for_boxes_and_with_other_numbers(tmp_path):
    folder = write_masks(tmp_path / "masks", lambda ids: Image.fromarray(4 - ids))
    with pytest.raises(ConceptLensError, match="numbered differently"):
        judged(mask_truth(LABELS, NAMES), folder)
    with pytest.raises(ConceptLensError, match="labels are boxes"):
        judged(TRUTH, folder)


ANIMALS = ["cat", "dog", "sea lion"]
CLASSES = class_truth({f"val/{name}/{number}.jpg": name for name in ANIMALS for number in range(4)})
GIVEN = [0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 0]


def table(header, row):
    return "\n".join([header, *map(row, CLASSES.images["image"], GIVEN)])


def shares(answer, high="0.8", low="0.1", separator=","):
    return separator.join(high if place == answer else low for place in range(3))


TABLES = {
    "plain": table("file,prediction,score", lambda file, id: f"{file},{ANIMALS[id]},0.8"),
    "numbers": table("image,pred", lambda file, id: f"/mnt/x/{file},{id}.0"),
    "from 1": table("image,pred", lambda file, id: f"{file},{id + 1}"),
    "label alone": table(
        ",path,label,confidence", lambda file, id: f"7,{file[4:]},{ANIMALS[id].upper()},80%"
    ),
    "with truth": table("file,label,predicted_label", lambda file, id: f"{file},cat,{ANIMALS[id]}"),
    "spreadsheet": table("Run 3\n\nFile;Prediction;Score", lambda file, id: f"{file};{ANIMALS[id]};0,8"),
    "probabilities": table("file,label,p_cat,p_dog,p_sea_lion", lambda file, id: f"{file},cat,{shares(id)}"),
    "with a total": table("file,cat,dog,sea lion", lambda file, id: f"{file},{shares(id)}") + "\nTotal,4,5,3",
    "logits": table("file\t0\t1\t2", lambda file, id: file + "\t" + shares(id, "1.08", "-1", "\t")),
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_every_form_of_csv_gives_the_same_confusions(judge, text):
    found = judge(text, CLASSES, "p.csv")
    assert found.confusions.to_numpy().tolist() == [["cat", "dog", 1, 4], ["sea lion", "cat", 1, 4]]
    assert found.objects["score"].isna().all() or np.allclose(found.objects["score"], 0.8, atol=0.001)


def test_the_models_other_classes_count_in_a_table_of_probabilities(judge):
    found = judge(table("file,cat,dog,fox", lambda file, id: f"{file},{shares(id)}"), CLASSES, "p.csv")
    assert found.objects["taken_for"].value_counts().to_dict() == {"fox": 3, "dog": 1, "cat": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("file,label,output", lambda file, id: f"{file},cat,dog"), "No column is named `prediction`"),
        (table("file,prediction", lambda file, id: f"{file[-5:]},cat"), "could be val/cat/"),
        (table("file,prediction", lambda file, id: f"train/{file[-5:]},cat"), "for an image of the study"),
        (table("file,prediction", lambda file, id: f"train{file[3:]},cat"), "for an image of the study"),
        (TABLES["plain"] + "\nval/cat/0.jpg,dog,0.1", "several predictions"),
        (TABLES["plain"] + "\nval/cat/1.jpg,,0.1", "Line 14 has no prediction"),
        (TABLES["plain"] + "\nval/cat/1.jpg,cat,high", "Line 14 has no usable score"),
        ("file,prediction", "no rows"),
    ],
    ids=range(8),
)
def test_tables_that_do_not_fit_are_refused(judge, text, message):
    with pytest.raises(ConceptLensError, match=message):
        judge(text, CLASSES, "p.csv")


def test_predictions_of_another_task_or_no_file_are_refused(judge, tmp_path):
    for arguments in [(TABLES["plain"], TRUTH, "p.csv"), (exact_results(TRUTH), CLASSES)]:
        with pytest.raises(ConceptLensError, match="The labels"):
            judge(*arguments)
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(ConceptLensError, match="Give a COCO results file"):
            judged(TRUTH, path)


ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = ATOMS | st.lists(ATOMS, max_size=5) | st.dictionaries(st.sampled_from(["size", "counts"]), ATOMS)
FIELDS = ["image_id", "file_name", "category_id", "category_name", "bbox", "score", "segmentation"]
SMALL = grid_truth(["0.png"])


def score_or_refusal(truth, path):
    try:
        assert 0 <= judged(truth, path).value <= 1
    except ConceptLensError as error:
        assert len(str(error)) < 1000


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.dictionaries(st.sampled_from(FIELDS), VALUES, min_size=1, max_size=2), st.integers(1, 6))
def test_any_values_in_results_give_a_score_or_a_message(tmp_path_factory, change, count):
    path, entries = tmp_path_factory.getbasetemp() / "fuzzed.json", exact_results(SMALL)
    path.write_text(json.dumps([entry | change for entry in entries[:count]] + entries[count:]))
    score_or_refusal(SMALL, path)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(TABLES.values())),
    st.integers(0, 120),
    st.integers(0, 6),
    st.text(',;"\n\t0.-ep_%', max_size=4),
)
def test_any_edit_of_a_table_gives_a_score_or_a_message(tmp_path_factory, text, start, cut, insert):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text(text[:start] + insert + text[start + cut :])
    score_or_refusal(CLASSES, path)
