"""Renders a template into one HTML file that needs nothing beside it."""

import base64
import math
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from conceptlens.outputs import Output
from conceptlens.wording import counted

STATIC = Path(__file__).with_name("static")
TEMPLATES = Path(__file__).with_name("templates")
MISSING = "–"


def write_page(template: str, output: Output, /, **context: object) -> Path:
    """Writes `templates/<template>`, whole or not at all. Every value is escaped."""
    html = _environment().get_template(template).render(context)
    with output.writing() as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")
    return output.path


def thumbnail(image: Image.Image, side: int = 160, quality: int = 70) -> str:
    """The image as a `data:` address, shrunk so that its longer side is at most `side`."""
    scale = side / max(image.size)
    if scale < 1:
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        image = image.resize(size, Image.Resampling.HAMMING, reducing_gap=2)
    buffer = BytesIO()
    image.save(buffer, "WEBP", quality=quality, method=2)
    return data_uri(buffer.getvalue(), "image/webp")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def number(value: float | None, spec: str = ".2f") -> str:
    """A formatted number, or a dash where it is undefined."""
    return MISSING if value is None or not math.isfinite(value) else format(value, spec)


def _static(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(static=_static, version=version("conceptlens"))
    environment.filters.update(number=number, percent=lambda value: number(value, ".0%"), counted=counted)
    return environment
