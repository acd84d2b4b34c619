import numpy as np
import pytest
from data.exports import SIZE, photo, write
from PIL import Image, ImageFile, ImageOps

from conceptlens.data import images
from conceptlens.errors import ConceptLensError

GREY = photo()[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)


@pytest.mark.parametrize(
    ("picture", "format", "wanted"),
    [
        (GREY, "PNG", GREY_AS_RGB),
        (np.dstack([GREY, GREY[::-1]]), "PNG", GREY_AS_RGB),
        (np.dstack([photo(), GREY]), "PNG", photo()),
        (GREY.astype(np.uint16) * 257, "PNG", GREY_AS_RGB),
        ((GREY * (4095 / 255)).round().astype(np.uint16), "TIFF", GREY_AS_RGB),
        (GREY.astype(np.int32) * 257, "TIFF", GREY_AS_RGB),
        (GREY.astype(np.float32) / 255, "TIFF", GREY_AS_RGB),
        (GREY > 99, "PNG", (GREY_AS_RGB > 99) * 255),
        (photo(), "BMP", photo()),
    ],
)
def test_every_mode_gives_the_same_picture_whatever_the_suffix(tmp_path, picture, format, wanted):
    Image.fromarray(picture).save(tmp_path / "a.jpg", format)
    assert np.array_equal(images.read_image(tmp_path / "a.jpg"), wanted)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_rotation(tmp_path, format, orientation):
    stored, path = Image.fromarray(photo()), tmp_path / "a"
    stored.getexif()[274] = orientation
    stored.save(path, format, exif=stored.getexif(), lossless=True)
    displayed = np.asarray(ImageOps.exif_transpose(stored))
    assert np.array_equal(images.read_image(path), displayed)
    assert np.array_equal(images.read_image(path, upright=False), photo())
    assert images.image_sizes(path) == (displayed.shape[:2], SIZE)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_sizes_come_from_the_header_and_a_cut_file_fails_when_read(tmp_path, monkeypatch, name):
    path = write(tmp_path / name, photo())
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ConceptLensError, match=f"cut short.*{name}"):
        images.read_image(path)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert images.image_sizes(path) == (SIZE, SIZE)


@pytest.mark.parametrize(
    ("size", "at_least", "decoded"),
    [
        ((64, 96), (20, 10), (24, 16)),
        ((64, 96), (30, 10), (48, 32)),
        ((66, 96), (5, 5), (48, 33)),
        ((65, 96), (5, 5), (96, 65)),
    ],
)
def test_a_jpeg_is_reduced_only_by_a_whole_factor(tmp_path, size, at_least, decoded):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(photo(size=size)).save(tmp_path / "a.jpg", exif=exif)
    assert np.shape(images.read_image(tmp_path / "a.jpg", at_least=at_least))[:2] == decoded


def test_folders_of_images(tmp_path):
    for name in ("cat/1.JPG", "cat/deep/2.png", "dog/1.webp", "dog/._1.jpg", ".trash/1.jpg", "loose.png"):
        write(tmp_path / name, photo())
    write(tmp_path / "notes" / "Thumbs.db", b"x")
    (tmp_path / "cat" / "again").symlink_to(tmp_path / "cat")
    assert len(images.list_images(tmp_path)) == 4
    assert {name: len(paths) for name, paths in images.class_folders(tmp_path).items()} == {
        "cat": 2,
        "dog": 1,
    }
    with pytest.raises(ConceptLensError, match="not a folder"):
        images.list_images(tmp_path / "loose.png")


def test_the_digest_follows_content_alone(tmp_path):
    a, b, c = (images.file_digest(write(tmp_path / f"{n}.png", photo(n // 2))) for n in range(3))
    assert a == b != c
