"""HTML from the package's templates, with every value escaped."""

import base64
import io
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def data_uri(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def inline(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return data_uri(buffer.getvalue(), "image/jpeg")


@cache
def _environment() -> Environment:
    loader = PackageLoader("binocula")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
