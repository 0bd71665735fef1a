"""Discovery of image files, and their decoding to upright RGB."""

import hashlib
import io
import warnings
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from ...infra.errors import UserError

MAX_PIXELS = 50_000_000
# Pillow supports many more formats, and runs external programs for some of them.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
# HEIC is listed so that a phone's photographs are reported as unreadable, not silently skipped.
_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic"}
_MAX_SIZE = (1333, 1333)
_THUMBNAIL_SIZE = (128, 128)
_MAX_ASPECT_RATIO = 32  # Beyond this, image processors resize a side to zero or run out of memory.

# Unreadable files are reported separately, and Pillow's warnings about the others need no action.
warnings.filterwarnings("ignore", module="PIL")


class ImageInspection(NamedTuple):
    pixel_hash: str  # A hash of the pixels, so copies in another format or under another name share it.
    thumbnail: bytes
    error: str = ""


def find_images(directory: Path) -> list[str]:
    """Return the relative paths of the images under `directory`, except hidden files such as macOS adds."""
    if not directory.is_dir():
        raise UserError(f"images={directory} is not a directory. Use an image directory, commons or none")
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.suffix.lower() in _SUFFIXES)
    visible_paths = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    if not (names := sorted(path.as_posix() for path in visible_paths if (directory / path).is_file())):
        raise UserError(f"{directory} has no image. Supported suffixes: {', '.join(sorted(_SUFFIXES))}")
    return names


def open_image(file: Path | io.BytesIO) -> Image.Image:
    """Decode `file` onto a white background, downscaled to the largest size that any encoder reads."""
    with Image.open(file, formats=_FORMATS) as source:
        if source.width * source.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        source.draft("RGB", _MAX_SIZE)
        image = ImageOps.exif_transpose(source)
    if image.mode.startswith("I;16"):  # Pillow would clip these to white.
        image = image.convert("I").point(lambda value: value / 257)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail(_MAX_SIZE)
    image.info.clear()  # Metadata, such as a comment or a GPS location, must not leak into the thumbnail.
    return image


def inspect_image(file: Path | io.BytesIO) -> ImageInspection:
    try:
        image = open_image(file)
    except Image.DecompressionBombError:
        return ImageInspection("", b"", f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels")
    except Image.UnidentifiedImageError:
        return ImageInspection("", b"", f"it is not an image in any of these formats: {', '.join(_FORMATS)}")
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        return ImageInspection("", b"", f"it is damaged ({error})")
    if max(image.size) > _MAX_ASPECT_RATIO * min(image.size):
        message = f"it is a strip, over {_MAX_ASPECT_RATIO} times as long as it is wide"
        return ImageInspection("", b"", message)
    pixel_hash = hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:32]
    image.thumbnail(_THUMBNAIL_SIZE)
    image.save(thumbnail := io.BytesIO(), "JPEG", quality=70)
    return ImageInspection(pixel_hash, thumbnail.getvalue())
