"""Checked pictures, in a size and format that every provider takes: one bad picture would fail every later turn."""

import io

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from leadhand.documents.source import Picture, Unreadable, damaged

_MAX_SIDE = 1568
_MAX_BYTES = 3_000_000  # 4 MB in base64
_MAX_PIXELS = 250_000_000
_SUFFIXES = {"PNG": ".png", "JPEG": ".jpg", "WEBP": ".webp"}

Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit would refuse a 200-megapixel phone camera


def read_picture(data: bytes) -> Picture:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=[*_SUFFIXES, "GIF", "BMP", "TIFF", "AVIF"])
    except UnidentifiedImageError:
        raise damaged("picture", "its header cannot be read") from None
    if image.width * image.height > _MAX_PIXELS:
        raise Unreadable(f"has {image.width} by {image.height} pixels, over the limit of {_MAX_PIXELS:,}.")
    if image.format in _SUFFIXES and len(data) <= _MAX_BYTES and _is_plain(image):
        image.load()  # finds a file that is cut short
        return Picture(data, _SUFFIXES[image.format], *image.size)
    is_photo = image.format in ("JPEG", "MPO", "AVIF")
    image = _fitted(image)
    if not is_photo and len(data := _saved(image, "PNG")) <= _MAX_BYTES:
        return Picture(data, ".png", *image.size)
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Picture(_saved(on_white.convert("RGB"), "JPEG"), ".jpg", *image.size)


def _is_plain(image: Image.Image) -> bool:
    return (
        max(image.size) <= _MAX_SIDE
        and image.mode in ("RGB", "RGBA", "L", "P")
        and not getattr(image, "is_animated", False)
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )


def _fitted(image: Image.Image) -> Image.Image:
    scale = min(1, _MAX_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    image.draft(None, size)  # JPEG can skip the detail
    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = image.convert("I").point(lambda value: value / 256)
    if image.mode != "RGB":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return ImageOps.exif_transpose(image.resize(size, reducing_gap=2))


def _saved(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=85, compress_level=3, icc_profile=None)
    return file.getvalue()
