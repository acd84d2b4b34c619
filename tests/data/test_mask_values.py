"""What the numbers in masks stand for: classes, objects, or the two tones of a binary mask."""

import io

import numpy as np
import pytest
import tifffile
from data.exports import Read, photo, write
from PIL import Image, ImageFilter

from conceptlens.data import masks
from conceptlens.errors import ConceptLensError

SIZE = 48, 64


def dataset(root, pictures, classes=None, suffix=".png", folders=("images", "masks")):
    for place, picture in enumerate(pictures):
        write(root / folders[0] / f"{place}.jpg", photo(place, SIZE))
        path = root / folders[1] / f"{place}{suffix}"
        if suffix == ".tif":
            path.parent.mkdir(exist_ok=True)
            tifffile.imwrite(path, picture)
        else:
            write(path, picture)
    if classes:
        write(root / ("labelmap.txt" if "::" in classes else "classes.txt"), classes)
    return root


def disc(place, scale=1):
    rows, columns = (np.indices(np.multiply(SIZE, scale)) + 0.5) / scale
    return np.hypot(rows - 22, columns - 24 - 3 * place) < 14


def white(place, scale=1):
    return Image.fromarray(disc(place, scale).astype(np.uint8) * 255)


def white_first(place):
    image = Image.fromarray((~disc(place)).astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


def with_specks(place):
    pixels = np.array(white(place))
    pixels[8, 24 + 3 * place], pixels[22, 24] = 90, 254
    return pixels


def once_jpeg(place):
    white(place).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(buffer))


def in_colour(mask, colour):
    return (np.asarray(mask, float)[..., None] * colour).astype(np.uint8)


def cells(count, dtype=np.uint16):
    ids = np.zeros(SIZE, dtype)
    for place in range(count):
        row, column = divmod(place, 21)
        ids[3 * row : 3 * row + 2, 3 * column : 3 * column + 2] = place + 1
    return ids


def bands(*ids, heights=(8, 30, 10)):
    return np.repeat(np.uint8(ids), heights)[:, None].repeat(SIZE[1], axis=1)


def concepts(read):
    return {concept for _, concept in read.masks}


BINARY = {
    "halved": (lambda place: white(place, 2).reduce(2), ".png"),
    "resampled": (lambda place: white(place, 3).resize(SIZE[::-1], Image.Resampling.LANCZOS), ".png"),
    "blurred": (lambda place: white(place).filter(ImageFilter.GaussianBlur(2)), ".png"),
    "once a JPEG": (once_jpeg, ".png"),
    "specks": (with_specks, ".png"),
    "16-bit": (lambda place: disc(place).astype(np.uint16) * 65535, ".png"),
    "255 in 16 bits": (lambda place: disc(place).astype(np.uint16) * 255, ".png"),
    "soft 16-bit": (lambda place: np.asarray(white(place, 2).reduce(2)).astype(np.uint16) * 257, ".png"),
    "64-bit": (lambda place: disc(place).astype(np.int64) * 255, ".tif"),
    "fractions": (lambda place: np.asarray(white(place, 2).reduce(2)) / 255, ".tif"),
    "red": (lambda place: in_colour(disc(place), (200, 0, 0)), ".png"),
    "soft yellow": (
        lambda place: in_colour(np.asarray(white(place, 2).reduce(2)) / 255, (250, 220, 30)),
        ".png",
    ),
    "green JPEG": (lambda place: in_colour(disc(place), (0, 255, 0)), ".jpg"),
    "alpha": (lambda place: np.dstack([np.zeros((*SIZE, 3), np.uint8), white(place)]), ".png"),
    "white first": (white_first, ".png"),
    "1 or 255": (lambda place: disc(place).astype(np.uint8) * (255 if place % 2 else 1), ".png"),
}


@pytest.mark.parametrize("form", BINARY)
@pytest.mark.parametrize(("classes", "name"), [(None, "foreground"), ("lesion", "lesion")])
def test_binary_masks_at_any_depth_in_any_colour_and_with_soft_edges(tmp_path, form, classes, name):
    picture, suffix = BINARY[form]
    read = Read(dataset(tmp_path, map(picture, range(4)), classes, suffix))
    assert concepts(read) == {name} and read.dataset.categories == {1: name}
    for place in range(4):
        assert np.sum(read.masks[str(place), name] ^ disc(place)) < 0.08 * disc(place).sum()


def test_a_few_objects_are_found_among_many_empty_masks(tmp_path):
    pictures = [white(0) if place == 41 else np.zeros(SIZE, np.uint8) for place in range(60)]
    assert Read(dataset(tmp_path, pictures)).masks.keys() == {("41", "foreground")}


def test_two_colours_are_not_one_object(tmp_path):
    pictures = [in_colour(disc(0), (255, 0, 0)), in_colour(disc(1), (0, 255, 0))]
    with pytest.raises(ConceptLensError, match="colour that the class list does not give"):
        Read(dataset(tmp_path, pictures))
    assert len(Read(tmp_path, mask_values="binary").masks) == 2


def test_a_thin_class_is_no_soft_edge(tmp_path):
    ids = np.array(white(0))
    ids[44] = 128
    assert concepts(Read(dataset(tmp_path, [ids]))) == {"class_128", "class_255"}


def test_a_second_class_outside_the_sample_is_not_merged(tmp_path, monkeypatch):
    monkeypatch.setattr("conceptlens.data.mask_values._SAMPLE", 1)
    outcomes = set()
    for odd in range(2):
        pictures = [bands(128, 0, 255) if place == odd else white(place) for place in range(2)]
        read = Read(dataset(tmp_path / str(odd), pictures))
        outcomes.add("mask with a second value" in read.notes or "class_128")
        assert (str(odd), "foreground") not in read.masks
    assert outcomes == {True, "class_128"}


def test_a_white_class_in_a_grey_file(tmp_path):
    folders, start = ("JPEGImages", "SegmentationClass"), "background:0,0,0::\nscratch:255,255,255::\n"
    read = Read(dataset(tmp_path / "one", [white(0)], start, folders=folders))
    assert read.shows({("0", "scratch"): disc(0)})
    read = Read(dataset(tmp_path / "two", [bands(255, 0, 90)], start + "dent:90,90,90::", folders=folders))
    assert read.shows({("0", "scratch"): bands(1, 0, 0) > 0, ("0", "dent"): bands(0, 0, 1) > 0})


def test_grey_levels_are_classes_and_a_list_names_them_in_order(tmp_path):
    read = Read(dataset(tmp_path, [bands(128, 0, 255)]))
    assert concepts(read) == {"class_128", "class_255"} and "255 is read as a class" in read.notes
    assert read.dataset.categories == {128: "class_128", 255: "class_255"}
    for names in (["background", "rim", "cup"], ["rim", "cup"]):
        read = Read(tmp_path, class_names=names)
        assert read.shows({("0", "rim"): bands(1, 0, 0) > 0, ("0", "cup"): bands(0, 0, 1) > 0})
        assert "128 is rim, 255 is cup" in read.notes


def test_ids_that_are_dropped_are_named(tmp_path):
    read = Read(dataset(tmp_path, [bands(1, 0, 255), bands(2, 0, 1)]))
    assert concepts(read) == {"class_1", "class_2"}
    assert "2 × id 0 is read as background" in read.notes and "1 × id 255 is read as void" in read.notes


def test_id_zero_is_a_class_where_it_is_not_the_largest(tmp_path):
    read = Read(dataset(tmp_path, [bands(0, 1, 2)]))
    assert concepts(read) == {"class_0", "class_1", "class_2"} and "id 0 is read as a class" in read.notes


def test_camvids_sky_is_read_with_and_without_its_class_list(real_data, tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).symlink_to(real_data / "camvid" / folder / "val")
    named, unnamed = Read(real_data / "camvid", split="val"), Read(tmp_path)
    assert "sky" in concepts(named) and concepts(unnamed) == {f"class_{id}" for id in range(12)}


@pytest.mark.parametrize(
    ("classes", "name"), [(None, "object"), ("nucleus", "nucleus"), ("background\nnucleus", "nucleus")]
)
def test_masks_that_number_their_objects(tmp_path, classes, name):
    read = Read(dataset(tmp_path, [cells(count) for count in (3, 6, 4, 300)], classes))
    assert concepts(read) == {name} and read.dataset.kind == "objects" and "numbers its objects" in read.notes
    assert [len(image.regions) for image in read.images] == [3, 6, 4, 300]
    assert {masks.area(region.mask) for region in read.images[3].regions} == {4}


def test_many_objects_need_no_gapless_numbers(tmp_path):
    assert len(Read(dataset(tmp_path, [cells(40) * 7])).images[0].regions) == 40


def test_a_few_classes_that_every_mask_has_are_no_objects(tmp_path):
    assert concepts(Read(dataset(tmp_path, [cells(3)] * 3))) == {"class_1", "class_2", "class_3"}


def test_what_the_masks_leave_open_is_asked(tmp_path):
    dataset(tmp_path, [cells(count, np.uint8) for count in (1, 2, 3)])
    with pytest.raises(ConceptLensError, match="--mask-values classes or objects"):
        Read(tmp_path)
    assert concepts(Read(tmp_path, mask_values="classes")) == {"class_1", "class_2", "class_3"}
    assert [len(each.regions) for each in Read(tmp_path, mask_values="objects").images] == [1, 2, 3]
    assert Read(tmp_path, mask_values="binary").masks["2", "foreground"].sum() == 12
    with pytest.raises(ConceptLensError, match="reads one class"):
        Read(tmp_path, mask_values="objects", class_names=["a", "b"])


def test_arrays_from_python_may_number_their_objects():
    read = Read([(photo(size=SIZE), cells(5))], mask_values="objects", class_names=["cell"])
    assert [region.concept for region in read.images[0].regions] == ["cell"] * 5


def test_a_mask_with_a_band_for_each_class_names_its_bands(tmp_path):
    with pytest.raises(ConceptLensError, match="mask with several bands"):
        Read(
            dataset(
                tmp_path, [np.stack([disc(place) for place in range(5)]).astype(np.uint16)], suffix=".tif"
            )
        )
