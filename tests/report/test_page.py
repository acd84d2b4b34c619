import base64
from io import BytesIO

from PIL import Image

from conceptlens.report.page import number, thumbnail


def test_a_thumbnail_keeps_its_shape_and_is_never_enlarged():
    def size(image):
        return Image.open(BytesIO(base64.b64decode(thumbnail(image, 100).split(",")[1]))).size

    assert size(Image.new("RGB", (400, 200))) == (100, 50)
    assert size(Image.new("RGB", (40, 20))) == (40, 20)
    assert size(Image.new("RGB", (4000, 2))) == (100, 1)


def test_an_undefined_number_is_a_dash():
    assert [number(0.256), number(float("nan")), number(None)] == ["0.26", "–", "–"]
