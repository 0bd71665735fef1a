import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from mvpqa.features.mke.image_files import find_images, inspect_image, open_image
from mvpqa.infra.errors import UserError


def encode_image(image, image_format="PNG", **options):
    image.save(file := io.BytesIO(), image_format, **options)
    return io.BytesIO(file.getvalue())


def draw_flag(background="white", mode="RGB"):
    image = Image.new(mode, (64, 32), background)
    image.paste("red", (0, 0, 16, 32))
    return image


def encode_rotated_flag():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "where I live"
    return encode_image(
        draw_flag().rotate(90, expand=True), "JPEG", exif=exif, comment="where I live", quality=100
    )


@pytest.mark.parametrize(
    "file",
    [
        encode_image(draw_flag().convert("CMYK"), "JPEG", quality=100),
        encode_image(draw_flag((0, 0, 0, 0), "RGBA")),
        encode_image(draw_flag((0, 0, 0, 0), "RGBA"), "GIF"),
        encode_image(draw_flag(), "WEBP", lossless=True),
        encode_rotated_flag(),
    ],
)
def test_open_image_normalises_mode_transparency_and_orientation(file):
    assert np.abs(np.asarray(open_image(file), float) - np.asarray(draw_flag())).mean() < 3


def test_16_bit_pixels_are_scaled_not_clipped():
    assert open_image(encode_image(Image.new("I;16", (4, 4), 128 * 257))).getpixel((0, 0)) == (128, 128, 128)


def test_hash_depends_only_on_pixels_and_thumbnail_has_no_metadata():
    pixel_hash = inspect_image(encode_image(draw_flag())).pixel_hash
    assert (
        pixel_hash
        == inspect_image(encode_image(draw_flag(), "BMP")).pixel_hash
        != inspect_image(encode_rotated_flag()).pixel_hash
    )
    assert b"where I live" not in inspect_image(encode_rotated_flag()).thumbnail


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encode_image(Image.effect_noise((99, 99), 50), "JPEG").getvalue()[:2000], "damaged"),
        (encode_image(Image.new("1", (8000, 7000))).getvalue(), "50 megapixels"),
        (encode_image(Image.new("L", (1, 900))).getvalue(), "a strip"),
    ],
    ids=["empty", "postscript", "truncated", "huge", "narrow"],
)
def test_unreadable_image_reports_its_error(content, message):
    assert message in inspect_image(io.BytesIO(content)).error


def test_find_images_recurses_and_skips_hidden_files(tmp_path):
    (tmp_path / "a.png" / ".cache").mkdir(parents=True)
    with pytest.raises(UserError, match="has no image"):
        find_images(tmp_path)
    for name in ("Dog.JPG", "._Dog.JPG", "Thumbs.db", "a.png/cat.png", "a.png/.cache/x.png"):
        (tmp_path / name).touch()
    assert find_images(tmp_path) == ["Dog.JPG", "a.png/cat.png"]
