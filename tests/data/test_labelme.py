import base64

import numpy as np
import pytest
from data import exports
from data.exports import SIZE, Read, filled, labelme_document, write
from PIL import Image, ImageDraw

from conceptlens.data import masks


def with_shapes(root, *shapes):
    exports.labelme(root)
    document = labelme_document("a") | {"shapes": [{"label": "x", **shape} for shape in shapes]}
    write(root / "a.json", document)
    return Read(root)


def drawn(method, xy, **options):
    image = Image.new("L", SIZE[::-1])
    getattr(ImageDraw.Draw(image), method)(xy, fill=1, **options)
    return np.asarray(image) > 0


@pytest.mark.parametrize(
    ("kind", "points", "mask"),
    [
        (None, [[15.5, 13], [45, 14.2], [20, 30]], drawn("polygon", [15.5, 13, 45, 14.2, 20, 30], outline=1)),
        ("rectangle", [[30, 20], [14, 12]], filled((14, 12, 31, 21))),
        ("rectangle", [[-1e9, -1e9], [14, 1e9]], filled((0, 0, 15, 24))),
        ("circle", [[25, 18], [28, 22]], drawn("ellipse", [20, 13, 30, 23])),
        ("point", [[2, 2]], drawn("ellipse", [-3, -3, 7, 7])),
        ("linestrip", [[15, 15], [30, 15], [30, 2]], drawn("line", [15, 15, 30, 15, 30, 2], width=10)),
    ],
)
def test_shapes_are_drawn_as_on_the_whole_image(tmp_path, kind, points, mask):
    read = with_shapes(tmp_path, {"shape_type": kind, "points": points})
    assert np.array_equal(read.masks["a", "x"], mask)
    assert read.images[0].regions[0].from_box == (kind == "rectangle")


def test_an_embedded_mask(tmp_path):
    patch = np.eye(4, 6, dtype=np.uint8)
    text = base64.b64encode(write(tmp_path / "patch.png", patch).read_bytes()).decode()
    read = with_shapes(tmp_path, {"shape_type": "mask", "points": [[7, 3], [12, 6]], "mask": text})
    assert np.argwhere(read.masks["a", "x"]).tolist() == [[3, 7], [4, 8], [5, 9], [6, 10]]


def test_groups_are_objects_and_later_shapes_cover_void(tmp_path):
    def square(x0, x1, **fields):
        return {"points": [[x0, 0], [x1 - 1, 0], [x1 - 1, 4], [x0, 4]], **fields}

    shapes = [
        square(0, 5, group_id=0),
        square(6, 20, label="__ignore__"),
        square(15, 25, group_id=0),
        square(30, 35),
    ]
    image = with_shapes(tmp_path, *shapes).images[0]
    assert [(each.id, masks.area(each.mask)) for each in image.regions] == [(0, 75), (3, 25)]
    assert masks.box(image.void) == (6, 0, 15, 5)


def test_bad_shapes_are_counted(tmp_path):
    read = with_shapes(tmp_path, {"points": [[0, 0], [5, 5]]}, {"points": [[0, 0]], "shape_type": "cuboid"})
    assert "polygon with fewer than three points: a.jpg #0" in read.notes and "'cuboid'" in read.notes


def test_an_embedded_image_serves_without_its_file(tmp_path):
    exports.labelme(tmp_path / "set")
    image = tmp_path / "set" / "a.jpg"
    content = image.read_bytes()
    write(
        image.with_suffix(".json"), labelme_document("a") | {"imageData": base64.b64encode(content).decode()}
    )
    image.unlink()
    read = Read(tmp_path / "set", spool=tmp_path / "spool")
    assert read.shows() and read.images[0].path.read_bytes() == content


@pytest.mark.parametrize("path", ["..\\photos\\{}.jpg", "D:\\old\\{}.jpg"])
def test_image_paths(tmp_path, path):
    exports.photos(tmp_path / ("photos" if path.startswith("..") else "labels"))
    for name in exports.SCENE:
        write(tmp_path / "labels" / f"{name}.json", labelme_document(name) | {"imagePath": path.format(name)})
    assert Read(tmp_path / "labels").shows()
    assert Read(tmp_path / "labels" / "b.json").names == ["b.jpg"]
