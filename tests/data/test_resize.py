import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from wattnas.data.pixels.image_files import find_images
from wattnas.data.pixels.resize import ResizeRule, read_images

RULE = ResizeRule(height=4, width=6, channels=3)


@pytest.mark.parametrize(
    ("name", "mode", "fill", "expected"),
    [
        ("grey.png", "L", 90, (90, 90, 90)),
        ("bits.png", "1", 1, (255, 255, 255)),
        ("clear.png", "RGBA", (9, 9, 9, 0), (255, 255, 255)),
        ("half.png", "LA", (0, 128), (127, 127, 127)),
        ("palette.gif", "P", (200, 30, 60), (200, 30, 60)),
        ("print.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("deep.png", "I;16", 100 * 257, (100, 100, 100)),
        ("deep.pgm", "I;16", 100 * 257, (100, 100, 100)),
        ("float.tif", "F", 0.2, (51, 51, 51)),
        ("phone.heic", "RGB", (200, 30, 60), (200, 30, 60)),
    ],
)
def test_every_colour_mode_keeps_its_look(tmp_path, name, mode, fill, expected):
    pillow_heif.register_heif_opener()
    Image.new(mode, (40, 30), fill).save(tmp_path / name)
    decoded = read_images(find_images(tmp_path), RULE)
    np.testing.assert_allclose(decoded.images, np.broadcast_to(expected, (1, 4, 6, 3)), atol=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "heic"])
def test_a_photo_is_turned_upright(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    image = Image.new("RGB", (400, 200))
    image.paste("white", (0, 0, 200, 200))
    exif = Image.Exif()
    exif[274] = 6  # The left of what is stored is the top of the scene.
    image.save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    (pixels,) = read_images(find_images(tmp_path), RULE).images
    assert pixels[0].min() > 240
    assert pixels[-1].max() < 15


@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_whatever_its_other_tags_hold(tmp_path, noise, orientation):
    image, exif = Image.fromarray(noise(5, 5, 3)), Image.Exif()
    exif.update({274: orientation, 271: "camera"})
    image.save(tmp_path / "sound.png", exif=exif)
    # The maker's name becomes the horizontal resolution, which should be a number.
    image.save(tmp_path / "odd.png", exif=exif.tobytes().replace(b"\x01\x0f", b"\x01\x1a"))
    (pixels,) = read_images([tmp_path / "odd.png"], ResizeRule(5, 5, 3)).images
    with Image.open(tmp_path / "sound.png") as sound:
        np.testing.assert_array_equal(pixels, ImageOps.exif_transpose(sound))


def test_a_large_jpeg_gives_what_the_stored_steps_give(tmp_path, noise):
    Image.fromarray(noise(60, 80, 3)).resize((1600, 1200)).save(tmp_path / "a.jpg")
    plain = Image.open(tmp_path / "a.jpg").resize((32, 24), Image.Resampling.BILINEAR)
    (pixels,) = read_images([tmp_path / "a.jpg"], ResizeRule(24, 32, 3)).images
    assert np.abs(pixels.astype(int) - plain).mean() < 1


def test_unreadable_files_are_named_and_shift_nothing(tmp_path, noise, monkeypatch):
    images = noise(6, 4, 6, 3)
    paths = [tmp_path / f"{number}.png" for number in range(7)]
    for image, path in zip(images, paths, strict=False):
        Image.fromarray(image).save(path)
    paths[0].write_text("<html>")
    paths[2].write_bytes(paths[2].read_bytes()[:70])
    Image.new("L", (100, 100)).save(paths[4])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    decoded = read_images(paths, RULE)
    assert list(decoded.paths) == paths[1::2]
    assert list(decoded.unreadable) == paths[::2]
    assert decoded.unreadable[paths[4]] == "too many pixels"
    np.testing.assert_array_equal(decoded.images, images[1::2])


def test_links_are_followed_but_not_in_circles(photos, tmp_path):
    root = photos("cat", "../elsewhere", count=1)
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "cat" / "up").symlink_to(root)
    assert find_images(root) == [root / "cat/0.png", root / "dog/0.png"]


def test_resizing_needs_only_the_small_install():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pandas', 'pooch', 'scipy', 'torch']))\n"
        "import wattnas.data.pixels.resize"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
