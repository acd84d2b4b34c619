"""Images of more than 8 bits or more than three bands, against the 8-bit pictures they were made from."""

import json
import random

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from conceptlens.data import images, rasters, tiff
from conceptlens.data.dataset import Unusable
from conceptlens.data.image_survey import measure
from conceptlens.data.images import image_sizes, read_bands, read_image
from conceptlens.data.intensity import PixelFormat, is_flat
from conceptlens.errors import ConceptLensError

SIZE = (40, 56)


def twin(seed=0, bands=3):
    """A dim, noisy ground with one bright object."""
    pixels = np.random.default_rng(seed).integers(10, 100, (*SIZE, bands), dtype=np.uint8)
    pixels[8:24, 10 + seed % 9 : 40] += np.arange(150, 150 - 5 * bands, -5, dtype=np.uint8)
    return pixels


def save(path, values, **options):
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if path.suffix == ".tif":
        options.setdefault("photometric", "rgb" if values.shape[2:] == (3,) else "minisblack")
        tifffile.imwrite(path, values, **options)
    elif path.suffix == ".ppm":
        kind = b"P6" if values.ndim == 3 else b"P5"
        path.write_bytes(kind + b"\n# a camera\n%d %d\n65535\n" % SIZE[::-1] + values.astype(">u2").tobytes())
    else:
        encode = {".png": imagecodecs.png_encode, ".jp2": imagecodecs.jpeg2k_encode}[path.suffix]
        path.write_bytes(encode(np.ascontiguousarray(values)))
    return path


def distance(picture, wanted):
    return np.abs(np.asarray(picture).astype(int) - wanted).max()


DEPTHS = {
    "16 bits": lambda pixels: pixels.astype(np.uint16) * 257,
    "12 bits": lambda pixels: pixels.astype(np.uint16) * 16,
    "11 bits": lambda pixels: pixels.astype(np.uint16) * 8,
    "8 bits in 16": lambda pixels: pixels.astype(np.uint16),
    "signed": lambda pixels: (pixels.astype(np.int32) * 257 - 32768).astype(np.int16),
    "32 bits": lambda pixels: pixels.astype(np.uint32) * 64,
    "0 to 1": lambda pixels: pixels / 255,
    "half precision": lambda pixels: (pixels / 255).astype(np.float16),
    "-1 to 1": lambda pixels: pixels.astype(np.float32) / 127.5 - 1,
    "0.0 to 255.0": lambda pixels: pixels.astype(np.float32),
}
CONTAINERS = [(depth, ".tif") for depth in DEPTHS] + [("11 bits", each) for each in (".png", ".jp2", ".ppm")]


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(("depth", "suffix"), CONTAINERS)
def test_a_deep_image_reads_as_its_8_bit_twin(tmp_path, depth, suffix, bands):
    paths = [save(tmp_path / f"{i}{suffix}", DEPTHS[depth](twin(i, bands))) for i in range(3)]
    found = measure(paths)
    assert "is black" in found.note and image_sizes(paths[0]) == (SIZE, SIZE)
    for i, path in enumerate(paths):
        assert distance(read_image(path, pixel_format=found), twin(i, bands)) <= 1
        assert distance(read_bands(path, pixel_format=found), twin(i, bands)) <= 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_deep_alpha_is_dropped_and_not_measured(tmp_path, colours, suffix):
    values = np.dstack([twin(0, colours).astype(np.uint16) * 8, np.full(SIZE, 60000, np.uint16)])
    options = {"photometric": "rgb" if colours == 3 else "minisblack", "extrasamples": ["unassalpha"]}
    path = save(tmp_path / f"a{suffix}", values, **options)
    assert distance(read_image(path, pixel_format=measure([path])), twin(0, colours)) <= 1


def test_the_scale_is_the_same_for_dim_images_and_for_those_with_a_hot_pixel(tmp_path):
    frames = [twin(0, 1).astype(np.uint16) * 16 for _ in range(3)]
    frames[1][0, 0] = 60000
    frames[2] //= 4
    paths = [save(tmp_path / f"{i}.png", frame) for i, frame in enumerate(frames)]
    found = measure(paths)
    plain, hot, dim = (read_bands(path, pixel_format=found) for path in paths)
    assert found.range == (0, 4095) and np.array_equal(plain[1:], hot[1:]) and distance(dim, plain / 4) <= 1


def test_one_overexposed_frame_does_not_darken_the_others(tmp_path):
    frames = [twin(i, 1).astype(np.uint16) * (200 if i == 5 else 4) for i in range(24)]
    assert measure(save(tmp_path / f"{i}.png", frame) for i, frame in enumerate(frames)).range == (0, 1023)


@pytest.mark.parametrize(
    ("offset", "step", "kind", "fill"),
    [
        (7000, 2, np.uint16, None),
        (7000, 2, np.uint16, 0),
        (7000, 2, np.uint16, 65535),
        (-1000, 9, np.int16, -32768),
        (2**30, 1, np.int32, None),
        (290, 0.1, np.float32, np.nan),
        (290, 0.1, np.float32, -np.inf),
        (0, 1e-6, np.float32, -3.4e38),
        (100, 30, np.float64, -9999),
    ],
)
def test_a_narrow_range_gets_full_contrast_whatever_fills_the_border(tmp_path, offset, step, kind, fill):
    grey = twin(0, 1).astype(np.float64)
    values = (offset + step * grey).astype(kind)
    if fill is not None:
        values[:6] = fill
    path = save(tmp_path / "a.tif", values)
    pixels = read_bands(path, pixel_format=measure([path]))[6:, :, 0]
    assert np.ptp(pixels) > 200 and np.corrcoef(pixels.ravel(), grey[6:].ravel())[0, 1] > 0.999


def test_declared_no_data_is_black_and_not_measured(tmp_path):
    values = twin(0, 1).astype(np.uint16) * 4
    values[:6] = 50000
    path = save(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "50000")])
    pixels = read_bands(path, pixel_format=measure([path]))
    assert not pixels[:6].any() and distance(pixels[6:], twin(0, 1)[6:]) <= 1


@pytest.mark.parametrize("value", [0, 7000, -5e9, 1e20, np.nan])
def test_an_even_image_is_read_and_is_flat(tmp_path, value):
    path = save(tmp_path / "a.tif", np.full(SIZE, value, np.float32))
    assert is_flat(read_bands(path, pixel_format=measure([path])))


def test_flatness_is_about_contrast_and_not_colour_or_single_pixels():
    hot = np.zeros((*SIZE, 3), np.uint8)
    hot[0, 0] = 255
    assert is_flat(hot) and is_flat(twin() // 32) and is_flat(np.full((*SIZE, 3), (200, 0, 90), np.uint8))
    assert not is_flat(twin() // 4) and not is_flat(twin()[..., 0])


def planes(values):
    return values.transpose(2, 0, 1)


def page_by_page(path, values):
    with tifffile.TiffWriter(path) as file:
        for plane in planes(values):
            file.write(plane)
        file.write(values[::2, ::2, 0], subfiletype=1)  # a thumbnail


LAYOUTS = {
    "interleaved": lambda path, values: save(path, values, planarconfig="contig"),
    "planes": lambda path, values: save(path, planes(values), planarconfig="separate", compression="lzw"),
    "tiles": lambda path, values: save(
        path, values, planarconfig="contig", tile=(16, 16), compression="zstd"
    ),
    "big-endian": lambda path, values: save(path, values, planarconfig="contig", byteorder=">", bigtiff=True),
    "colour and more": lambda path, values: save(
        path, values, photometric="rgb", planarconfig="contig", extrasamples=[0] * 3
    ),
    "pages": lambda path, values: save(path, planes(values), metadata=None),
    "ImageJ": lambda path, values: tifffile.imwrite(path, planes(values), imagej=True),
    "OME": lambda path, values: save(path, planes(values), ome=True),
    "page by page": page_by_page,
    "an array as it is": tifffile.imwrite,
}


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_bands_are_found_in_every_layout(tmp_path, capfd, layout, scale):
    pixels, path = twin(0, 6), tmp_path / "a.tif"
    LAYOUTS[layout](path, pixels * scale)
    assert image_sizes(path) == (SIZE, SIZE)
    found = measure([path])
    assert "6 bands" in found.note and "bands 1, 2, 3" in found.note
    assert distance(read_image(path, pixel_format=found), pixels[..., :3]) <= 1
    assert (
        distance(read_image(path, True, None, measure([path], bands=[6, 3, 2])), pixels[..., [5, 2, 1]]) <= 1
    )
    assert distance(read_image(path, True, None, measure([path], bands=[4])), pixels[..., [3]]) <= 1
    for channels in (2, 5):
        found = measure([path], channels=channels)
        assert distance(read_bands(path, pixel_format=found), pixels[..., :channels]) <= 1
    assert distance(read_image(path, pixel_format=found), pixels[..., :3]) <= 1
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_its_twin_is(tmp_path, orientation):
    path = save(tmp_path / "a.tif", twin().astype(np.uint16) * 257, extratags=[(274, "H", 1, orientation)])
    stored = Image.fromarray(twin())
    stored.getexif()[274] = orientation
    displayed = np.asarray(ImageOps.exif_transpose(stored))
    assert np.array_equal(read_image(path), displayed) and np.array_equal(read_image(path, False), twin())
    assert image_sizes(path) == (displayed.shape[:2], SIZE)


def test_ordinary_images_are_neither_decoded_nor_changed(tmp_path, monkeypatch):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "png", "tif", "jp2", "ppm", "gif")]
    for path in paths:
        Image.fromarray(twin() // 8).save(path)
    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "load", None)
        found = measure([*paths, tmp_path / "missing.png"])
    assert found == PixelFormat() and found.note == ""
    for path in paths:
        assert np.array_equal(read_image(path, pixel_format=found), Image.open(path).convert("RGB"))


def test_one_deep_image_among_many_is_found_and_the_others_stay_as_they_are(tmp_path):
    paths = [save(tmp_path / f"{i}.png", twin(i)) for i in range(80)]
    paths.append(save(tmp_path / "deep.png", twin().astype(np.uint16) * 16))
    for found in (measure(paths), measure(paths, range=(0, 4095))):
        assert found.range == (0, 4095) and "8-bit images among them" in found.note
        assert np.array_equal(read_image(paths[0], pixel_format=found), twin())


def test_the_window_depends_on_the_seed_and_not_on_the_order(tmp_path):
    paths = [save(tmp_path / f"{i}.png", twin(i, 1).astype(np.uint16) + 9000 + 7 * i) for i in range(90)]
    assert measure(paths) == measure(paths[::-1]) != measure(paths, seed=1)


def test_a_range_and_bands_apply_to_8_bit_images_too(tmp_path):
    pixels = twin(0, 4)
    path = save(tmp_path / "a.png", pixels)
    found = measure([path], range=(50, 101), bands=(3, 2, 1))
    assert distance(read_image(path, pixel_format=found), ((pixels[..., 2::-1] - 50.0) * 5).clip(0, 255)) == 0
    assert np.array_equal(read_bands(path, pixel_format=measure([path], channels=4)), pixels)
    saved = PixelFormat.from_json(json.loads(json.dumps(found.to_json())))
    assert saved == found and saved.note == found.note and PixelFormat.from_json(None) == PixelFormat()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range": (5, 5)}, "--range takes"),
        ({"range": (0, np.inf)}, "--range takes"),
        ({"range": "0,1"}, "--range takes"),
        ({"bands": (0, 1, 2)}, "counted from 1"),
        ({"bands": (1, 2)}, "names 2 bands, but the model takes one or three"),
        ({"bands": (1, 2, 3), "channels": 4}, "names 3 bands, but the model takes 4"),
        ({"bands": (5, 2, 1)}, "band 5, but the images have only 3"),
        ({"channels": 4}, "takes 4 channels, but the images have only 3.*--preprocess"),
    ],
)
def test_choices_that_cannot_be_met(tmp_path, options, message):
    with pytest.raises(ConceptLensError, match=message):
        measure([save(tmp_path / "a.png", twin())], **options)


def test_an_image_without_a_chosen_band_is_named(tmp_path):
    with pytest.raises(Unusable, match=r"no band 5.*a\.png has 3"):
        read_image(save(tmp_path / "a.png", twin()), pixel_format=PixelFormat(bands=(5, 3, 2)))


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_an_array_keeps_its_values_in_a_spooled_file(tmp_path, bands):
    values = twin(0, bands).astype(np.float32) - 40
    with images.inspected(images.spool_values(values, tmp_path)) as raster:
        assert np.array_equal(raster.read(range(bands)), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC format; convert it to JPEG"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(99), "HEIC format"),
        (imagecodecs.jpegxl_encode(twin()), "JPEG XL"),
        (imagecodecs.jpeg8_encode(twin().astype(np.uint16), bitspersample=12), "JPEG of more than 8 bits"),
        (b"\x93NUMPY\1\0" + bytes(99), "NumPy array"),
        (bytes(128) + b"DICM" + bytes(99), "DICOM"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sound_file_in_another_format_is_not_called_damaged(tmp_path, content, message):
    (path := tmp_path / "a.heic").write_bytes(content)
    assert images.list_images(tmp_path) == [path]
    with pytest.raises(Unusable, match=message):
        image_sizes(path)


def test_tiffs_that_are_not_read_say_why(tmp_path, monkeypatch):
    with pytest.raises(Unusable, match="complex"):
        read_image(save(tmp_path / "a.tif", np.ones(SIZE, np.complex64)))
    path = save(tmp_path / "b.tif", planes(twin(0, 6)))
    monkeypatch.setattr(rasters, "MAX_DECODED_BYTES", 1000)
    with pytest.raises(Unusable, match="GiB of values"):
        read_image(path)
    monkeypatch.setattr(tiff, "MAX_PAGES", 5)
    with pytest.raises(Unusable, match="limit of 5 pages"):
        image_sizes(path)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jp2", "a.ppm"])
def test_a_deep_file_that_is_cut_short_is_refused(tmp_path, name):
    path = save(tmp_path / name, twin().astype(np.uint16) * 16)
    path.write_bytes(path.read_bytes()[:-900])
    assert measure([path]).bands is None
    with pytest.raises(Unusable, match="cut short"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", ["planes", "tiles", "pages", "an array as it is"])
def test_a_damaged_tiff_is_read_at_its_stated_size_or_refused(tmp_path, layout):
    LAYOUTS[layout](path := tmp_path / "a.tif", twin(0, 6).astype(np.uint16) * 16)
    content, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(40):
        changed = bytearray(content)
        for _ in range(3):
            changed[rng.randrange(300)] = rng.randrange(256)
        path.write_bytes(changed)
        try:
            assert read_image(path).size[::-1] == image_sizes(path)[0]
        except Unusable:
            refused += 1
    assert 0 < refused < 40
