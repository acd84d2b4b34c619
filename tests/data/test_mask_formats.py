"""PASCAL VOC, mask folders, Cityscapes and class lists."""

import numpy as np
import pytest
from data import exports
from data.exports import NAMES, SCENE, Read, class_ids, expected, palette, photo, photos, write

from conceptlens.data import class_lists, masks
from conceptlens.data.formats import FROM_BOX
from conceptlens.errors import ConceptLensError

ONLY_A = {key: mask for key, mask in expected().items() if key[0] == "a"}
VOC_COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)], np.uint8)


def with_masks(root, picture, classes="background\ncar\nvélo\n", list_name="classes.txt", ending=".png"):
    photos(root / "images")
    for name in SCENE:
        write(root / "masks" / f"{name}{ending}", picture(class_ids(name)))
    if classes:
        write(root / list_name, classes)
    return root


@pytest.mark.parametrize(
    ("picture", "ending"),
    [
        (palette, ".png"),
        (lambda ids: ids.astype(np.uint16), ".png"),
        (lambda ids: ids.astype(np.int32), ".tif"),
        (lambda ids: ids.astype(np.float32), ".tif"),
        (lambda ids: np.dstack([ids] * 3), "_mask.png"),
        (lambda ids: np.dstack([ids, np.full_like(ids, 255)]), ".PNG"),
    ],
)
def test_masks_give_their_ids_whatever_their_mode(tmp_path, picture, ending):
    assert Read(with_masks(tmp_path, picture, ending=ending)).shows()


def test_ids_above_255(tmp_path):
    with_masks(tmp_path, lambda ids: ids.astype(np.uint16) * 300, "0 background\n300 car\n600 vélo")
    assert Read(tmp_path).shows()


def test_255_is_void_unless_the_list_names_it(tmp_path):
    with_masks(tmp_path, lambda ids: palette(np.where(ids == 2, 255, ids)))
    read = Read(tmp_path)
    assert read.masks.keys() == {("a", "car")}
    assert np.array_equal(masks.decode(read.images[0].void), class_ids("a") == 2)
    assert Read(tmp_path, class_names={1: "car", 255: "vélo"}).shows()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "_background_\ncar\nvélo"),
        ("labels.txt", "__ignore__\n_background_\ncar\nvélo"),
        ("class_names.txt", "# id name\n1: car\n2: vélo"),
        ("classes.txt", "0\tunlabeled\n1\tcar\n2\tvélo"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, car\n2, vélo"),
        ("classes.csv", 'name;id\n"vélo";2.0\n;\ncar;1'),
        ("classes.csv", "sep=;\n# Exported today\nMy classes;\nid;name\n1;car\n2;vélo"),
        ("classes.txt", "id name\n2 vélo\n1 car"),
        ("classes.txt", "background, car, vélo"),
        ("classes.csv", "1,car\n2,vélo"),
        ("classes.json", NAMES),
        ("classes.json", {"car": 1, "vélo": 2}),
        ("id2label.json", {"1": "car", "2": "vélo"}),
        ("categories.json", [{"id": 2, "name": "vélo"}, {"id": 1, "name": "car"}]),
        ("data.yaml", "names: [background, car, vélo]"),
    ],
)
def test_class_lists(tmp_path, name, text):
    assert Read(with_masks(tmp_path, palette, text, name)).shows()


def test_a_table_of_images_is_not_taken_for_a_class_list(tmp_path):
    with pytest.raises(ConceptLensError, match="not a class list"):
        Read(with_masks(tmp_path, palette, "file,class\na.jpg,car\nb.jpg,car\nc.jpg,vélo", "labels.csv"))


def test_names_that_start_with_a_number_are_not_ids(tmp_path):
    assert class_lists.read(write(tmp_path / "c.txt", "1 euro\n2 euro")).names == {0: "1 euro", 1: "2 euro"}
    assert class_lists.from_value({"10": 0, "2": 1}).names == {0: "10", 1: "2"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nvélo:9,9,9::\ncar:200,0,50::"),
        ("class_dict.csv", "name,r,g,b\ncar,200,0,50\nvélo,9,9,9"),
    ],
)
def test_colour_masks_follow_the_lists_colours(tmp_path, name, text):
    colours = np.array([(0, 0, 0), (200, 0, 50), (9, 9, 9)], np.uint8)
    assert Read(with_masks(tmp_path, lambda ids: colours[ids], text, name)).shows()
    write(tmp_path / "masks" / "b.png", colours[class_ids("b")] + 1)
    assert "colour that the class list does not give: b (RGB (1, 1, 1)" in Read(tmp_path).notes


def test_a_list_that_may_lack_its_background_is_not_guessed_at(tmp_path):
    with pytest.raises(ConceptLensError, match="put 'background' first"):
        Read(with_masks(tmp_path, palette, "car\nvélo"))


def test_id_zero_can_be_a_class(tmp_path):
    read = Read(with_masks(tmp_path, palette, "road\ncar\nvélo"))
    assert (
        np.array_equal(read.masks["a", "road"], class_ids("a") == 0)
        and "id 0 is read as a class" in read.notes
    )


def test_without_a_list_ids_are_the_names(tmp_path):
    read = Read(with_masks(tmp_path, palette, None))
    assert read.shows(expected([None, "class_1", "class_2"])) and "--class-names" in read.notes


def test_an_id_that_the_list_lacks_is_counted(tmp_path):
    read = Read(with_masks(tmp_path, palette, "0 background\n1 car"))
    assert read.masks.keys() == {("a", "car")} and "2 × skipped, id that the class list" in read.notes


@pytest.mark.parametrize(
    ("picture", "ending"),
    [
        (lambda ids: (ids > 0).astype(np.uint8) * 255, ".png"),
        (lambda ids: (ids > 0).astype(np.uint8) * 255, ".jpg"),
        (lambda ids: (ids > 0).astype(np.uint8), ".png"),
        (lambda ids: ids > 0, ".png"),
        (lambda ids: palette((ids > 0).astype(np.uint8) * 255), ".png"),
    ],
)
@pytest.mark.parametrize("classes", ["crack", "background\ncrack"])
def test_black_and_white_masks_of_one_class(tmp_path, picture, ending, classes):
    assert Read(with_masks(tmp_path, picture, classes, ending=ending)).shows(
        expected([None, "crack", "crack"])
    )


def test_scribbles_of_one_class_in_much_void_are_not_black_and_white(tmp_path):
    with_masks(tmp_path, lambda ids: np.where(ids == 1, 1, 255).astype(np.uint8), "background\ncar")
    assert Read(tmp_path).shows({("a", "car"): expected()["a", "car"]})


def test_jpeg_masks_of_several_classes_are_refused(tmp_path):
    with pytest.raises(ConceptLensError, match="JPEG, which blurs ids"):
        Read(with_masks(tmp_path, lambda ids: ids, ending=".jpg"))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("images/{}/", "annotations/{}/{}.png"),
        ("{}/images", "{}/masks/{}.png"),
        ("{}", "{}/{}_mask.png"),
        ("{}", "{}_labels/{}_L.png"),
    ],
)
def test_mask_folders_with_splits(tmp_path, images, labels):
    for split in ("training", "validation"):
        photos(tmp_path / images.format(split))
        for name in SCENE:
            write(tmp_path / labels.format(split, name), class_ids(name))
    assert len(Read(tmp_path, class_names=NAMES).images) == 4
    read = Read(tmp_path, class_names=NAMES, split="val")
    assert read.shows() and read.names == ["validation/a.jpg", "validation/b.jpg"]


def test_the_masks_own_folder_and_a_data_set_named_like_one(tmp_path):
    exports.mask_folders(tmp_path / "road_masks")
    for path in ("road_masks/masks", "road_masks", "."):
        assert Read(tmp_path / path).shows()


def test_two_images_for_one_mask_are_not_guessed_between(tmp_path):
    exports.mask_folders(tmp_path)
    write(tmp_path / "images" / "b.png", photo())
    read = Read(tmp_path)
    assert read.shows(ONLY_A) and "two files could be meant" in read.notes


def test_voc_objects_are_regions(tmp_path):
    exports.voc_masks(tmp_path)
    regions = Read(tmp_path).images[0].regions
    assert [(each.id, masks.box(each.mask)) for each in regions] == [
        (id, box) for id, (_, box) in enumerate(SCENE["a"], 1)
    ]


def test_voc_in_its_own_colours_and_classes(tmp_path):
    root = tmp_path / "VOCdevkit" / "VOC2012"
    exports.voc_masks(root).unlink()
    for name in SCENE:
        write(root / "SegmentationClass" / f"{name}.png", VOC_COLOURS[class_ids(name)])
        write(
            root / "SegmentationObject" / f"{name}.png", VOC_COLOURS[class_ids(name, id_of=lambda _, at: at)]
        )
    read = Read(tmp_path)
    assert read.shows(expected([None, "aeroplane", "bicycle"]))
    assert [region.id for region in read.images[0].regions] == [1, 2, 3]


def test_voc_split_lists(tmp_path):
    exports.voc_masks(tmp_path)
    write(tmp_path / "ImageSets" / "Segmentation" / "train.txt", "b\ngone\n")
    val = write(tmp_path / "ImageSets" / "Segmentation" / "val.txt", "/JPEGImages/a.jpg /Masks/a.png\n")
    assert Read(tmp_path).shows() and "image not found: gone" in Read(tmp_path).notes
    assert Read(tmp_path, split="val").shows(ONLY_A)
    assert Read(val).shows(ONLY_A)
    val.unlink()
    assert "image in no split list: a" in Read(tmp_path).notes


def test_voc_prefers_masks_and_reads_boxes_on_request(tmp_path):
    exports.voc_masks(tmp_path)
    exports.voc_boxes(tmp_path)
    (tmp_path / "SegmentationClass" / "b.png").unlink()
    read = Read(tmp_path)
    assert read.shows() and read.tally.items == {FROM_BOX: ["b.jpg #1"]}
    assert [region.box for region in Read(tmp_path, boxes=True).images[0].regions] == [
        box for _, box in SCENE["a"]
    ]


def test_voc_xml_beside_its_images_with_parts_and_decimals(tmp_path):
    photos(tmp_path)
    part = "<part><name>wheel</name><bndbox><xmin>1</xmin></bndbox></part><bndbox>"
    write(
        tmp_path / "a.xml", exports.voc_text("a").replace("<bndbox>", part).replace("</xmax>", ".0 </xmax>")
    )
    write(tmp_path / "renamed.xml", exports.voc_text("b").replace(">40<", ">0<"))
    assert Read(tmp_path).shows()
    assert Read(tmp_path / "a.xml").shows(ONLY_A)


def test_xml_entities_are_not_expanded(tmp_path):
    file = exports.voc_boxes(tmp_path)
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    write(file, f'<!DOCTYPE annotation [<!ENTITY e0 "x">{entities}]><annotation>&e9;</annotation>')
    assert "DOCTYPE" in Read(tmp_path).notes


def test_cityscapes_groups_void_and_splits(tmp_path):
    exports.cityscapes(tmp_path, "train")
    ids = np.full(exports.SIZE, 7, np.uint16)
    ids[0], ids[1], ids[2], ids[3], ids[4] = 24, 24000, 24001, 1, 29000
    write(exports.cityscapes(tmp_path), ids)
    for data, split in [(tmp_path, "val"), (tmp_path / "gtFine" / "val", None)]:
        read = Read(data, split=split)
        assert read.names == ["val/ulm/a_leftImg8bit.png", "val/ulm/b_leftImg8bit.png"]
        assert [(each.concept, each.id, each.crowd) for each in read.images[1].regions] == [
            ("road", 7, False),
            ("person", 24, True),
            ("person", 24000, False),
            ("person", 24001, False),
        ]
        assert masks.box(read.images[1].void) == (0, 3, 40, 5)
    assert read.dataset.supercategories["person"] == "human"
