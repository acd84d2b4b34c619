"""Seeded properties of masks, against plain arrays."""

import numpy as np
import pytest
from data.exports import SIZE, filled, write
from matplotlib.path import Path as Outline

from conceptlens.data import id_maps, masks, shapes
from conceptlens.errors import ConceptLensError


@pytest.mark.parametrize("seed", range(40))
def test_run_lengths_behave_as_arrays(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(1, 70, 2).tolist())
    a, b = rng.random((2, *size)) < rng.choice([0, 0.002, 0.5, 0.998, 1], (2, 1, 1))
    first, second = masks.encode(a), masks.encode(b)
    assert np.array_equal(masks.decode(first), a)
    assert masks.area(first) == a.sum()
    assert masks.union([first, second] * 20) == masks.encode(a | b)
    assert masks.difference(first, second) == masks.encode(a & ~b)
    assert shapes.from_rle(dict(first), size) == first
    if a.any():
        rows, columns = np.nonzero(a)
        assert masks.box(first) == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)

    ids = a + 2 * b
    assert dict(id_maps.separate(ids)) == {id: masks.encode(ids == id) for id in np.unique(ids)}

    x, y = rng.integers(-70, 70, 2).tolist()
    sheet = np.zeros((280, 280), bool)
    sheet[70 + y : 70 + y + size[0], 70 + x : 70 + x + size[1]] = a
    assert masks.from_patch(a, x, y, SIZE) == masks.encode(sheet[70 : 70 + SIZE[0], 70 : 70 + SIZE[1]])


@pytest.mark.parametrize("seed", range(30))
def test_a_clipped_polygon_holds_the_pixel_centres_inside_it(seed):
    rng, size = np.random.default_rng(seed), (120, 200)
    polygon = rng.random((5, 2)) * size[::-1]
    polygon[:2] += rng.normal(size=(2, 2)) * 10.0 ** rng.integers(1, 10)
    centres = np.indices(size)[::-1].reshape(2, -1).T + 0.5
    inside = Outline(polygon).contains_points(centres).reshape(size)
    assert np.mean(masks.decode(shapes.from_polygons([polygon], size)) != inside) < 0.005


def test_boxes_are_clipped():
    assert masks.from_box((-5, 2, 14, 1e30), SIZE) == masks.encode(filled((0, 2, 14, 24)))
    assert masks.area(masks.from_box((9, 9, 3, 3), SIZE)) == 0


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("ones.png", lambda mask: mask),
        ("white.jpg", lambda mask: mask * 255),
        ("blue.png", lambda mask: np.dstack([0 * mask, 0 * mask, mask])),
        ("cut-out.png", lambda mask: np.dstack([mask * 0 + 90] * 3 + [mask * 255])),
    ],
)
def test_a_mask_from_a_picture(tmp_path, name, picture):
    mask = filled((4, 2, 14, 10))
    path = write(tmp_path / name, picture(mask.astype(np.uint8)))
    assert masks.read_mask(path, SIZE) == masks.encode(mask)
    with pytest.raises(ConceptLensError, match="differ in size"):
        masks.read_mask(path, (48, 80))
