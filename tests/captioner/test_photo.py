import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from captioner import PhotoError, load_photo
from tests.made_up import CAT, encoded, stored_sideways

CLEAN = Image.open(CAT).convert("RGB").resize((150, 100))
GREY = CLEAN.convert("L")
LOSSY = {"JPEG": {"quality": 95}, "HEIF": {"quality": 95}, "AVIF": {"quality": 95}}
EXACT = {"PNG": {}, "TIFF": {}, "WEBP": {"lossless": True}}


def distance(photo, expected):
    loaded = load_photo(photo)
    assert (loaded.mode, loaded.size) == ("RGB", expected.size)
    return np.abs(np.asarray(loaded, float) - np.asarray(expected.convert("RGB"), float)).mean()


def swapped_profile():
    """An ICC profile like sRGB, but with the red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("kind", [*LOSSY, *EXACT])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright_in_every_format(kind, orientation):
    image, exif = stored_sideways(CLEAN, orientation)
    assert distance(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(image, "PNG", exif=exif)))), CLEAN) == 0
    data = encoded(image, kind, exif=exif.tobytes(), **(LOSSY | EXACT)[kind])
    for photo in (data, Image.open(io.BytesIO(data)), load_photo(data)):
        assert distance(photo, CLEAN) <= (3 if kind in LOSSY else 0)


@pytest.mark.parametrize(("mode", "kind", "tolerance"), [("CMYK", "TIFF", 0), ("CMYK", "JPEG", 4), ("LAB", "TIFF", 1)])
def test_colour_modes(mode, kind, tolerance):
    assert distance(encoded(CLEAN.convert(mode), kind), CLEAN) <= tolerance


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP"])
def test_a_palette(kind):
    assert distance(encoded(CLEAN.quantize(), kind), CLEAN.quantize()) == 0


@pytest.mark.parametrize(
    ("kind", "dtype", "scale"),
    [("PNG", "u1", 1), ("PNG", "<u2", 257), ("TIFF", ">u2", 257), ("TIFF", "<i4", 257), ("TIFF", "<f4", 1 / 255)],
)
def test_grey_of_any_depth(kind, dtype, scale):
    assert distance(encoded(Image.fromarray((np.asarray(GREY, float) * scale).astype(dtype)), kind), GREY) == 0


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "TIFF"), ("P", "GIF"), ("P", "PNG")]
)
def test_transparency_is_laid_on_white(mode, kind):
    image, expected = GREY.convert(mode), GREY.copy()
    image.paste(0, (0, 0, 70, 100))
    expected.paste(255, (0, 0, 70, 100))
    options = {"transparency": 0} if mode == "P" else {}
    assert distance(encoded(image, kind, **options), expected) == 0


def test_half_transparency_is_blended():
    assert load_photo(Image.new("RGBA", (1, 1), (0, 0, 0, 128))).getpixel((0, 0)) == (127, 127, 127)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(kind):
    data = encoded(GREY, kind, save_all=True, append_images=[ImageOps.invert(GREY)], lossless=True)
    assert distance(data, GREY) == 0


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "HEIF"])
def test_an_embedded_profile_is_applied_once(kind):
    swapped = Image.merge("RGB", CLEAN.split()[::-1])
    data = encoded(swapped, kind, icc_profile=swapped_profile(), quality=95)
    assert distance(swapped, CLEAN) > 20
    assert distance(load_photo(data), CLEAN) < 3


def test_damaged_metadata_is_ignored():
    assert distance(encoded(CLEAN, "PNG", icc_profile=b"nonsense", exif=b"Exif\0\0nonsense"), CLEAN) == 0


def test_a_rotated_tiff_opened_by_the_caller(tmp_path):
    image, exif = stored_sideways(GREY, 6)
    image.save(tmp_path / "scan.tif", exif=exif)
    with Image.open(tmp_path / "scan.tif") as opened:
        assert distance(opened, GREY) == 0
    with pytest.raises(PhotoError, match="was closed"):
        load_photo(opened)


def test_a_deep_tiff_whose_zero_is_white():
    image = Image.fromarray(65535 - np.asarray(GREY, np.uint16) * 257)
    assert distance(encoded(image, "TIFF", tiffinfo={262: 0}), GREY) == 0


def test_the_extension_does_not_matter(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(encoded(CLEAN, "PNG"))
    assert distance(tmp_path / "photo.jpg", CLEAN) == distance(str(tmp_path / "photo.jpg"), CLEAN) == 0


@pytest.mark.parametrize(("size", "loaded"), [((8000, 6000), (1000, 750)), ((12000, 1500), (6000, 750))])
def test_a_phone_shot_and_a_panorama_keep_their_whole_frame(size, loaded):
    assert distance(encoded(CLEAN.resize(size), "JPEG", quality=90), CLEAN.resize(loaded)) < 2


def test_a_large_photo_loads_alike_from_file_and_memory():
    data = encoded(CLEAN.resize((3001, 2687)), "JPEG", quality=90)
    assert distance(Image.open(io.BytesIO(data)), load_photo(data)) < 1.5
    assert distance(load_photo(data), load_photo(data)) == 0


def test_a_single_pixel():
    assert load_photo(encoded(Image.new("RGB", (1, 1), "red"), "PNG")).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize("kind", [*LOSSY, *EXACT, "GIF", "BMP"])
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_a_cut_off_file_is_named(kind, share):
    data = encoded(CLEAN, kind)
    with pytest.raises(PhotoError, match="cut off or damaged"):
        load_photo(data[: int(share * len(data))])


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (b"", "is empty"),
        (b"BMW wrote a letter, which is not a photo", "not an image"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        ("nowhere/cat.jpg", "nowhere/cat.jpg” does not exist"),
        (".", "it is a folder"),
        ("https://example.org/cat.jpg", "web address"),
        (None, "not NoneType"),
        (Image.new("RGB", (0, 0)), "is empty"),
    ],
)
def test_what_is_no_photo_is_named(photo, message):
    with pytest.raises(PhotoError, match=message):
        load_photo(photo)


def test_the_size_limit(tmp_path):
    with (tmp_path / "big.jpg").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(PhotoError, match=r"big\.jpg.*50 MB"):
        load_photo(tmp_path / "big.jpg")


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_the_pixel_limit_needs_only_the_header(side):
    data = bytearray(encoded(CLEAN, "JPEG"))
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = struct.pack(">HH", side, side)
    with pytest.raises(PhotoError, match="250 megapixels"):
        load_photo(bytes(data))


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]),
    st.dictionaries(st.integers(0, 199), st.integers(0, 255), max_size=3),
)
def test_any_damage_gives_a_photo_or_a_message(kind, damage):
    data = bytearray(encoded(CLEAN, kind))
    for at, value in damage.items():
        data[at] = value
    try:
        assert load_photo(bytes(data)).mode == "RGB"
    except PhotoError as error:
        assert str(error).startswith("The photo")


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}], ids=["plain", "restarts"])
@pytest.mark.parametrize("trailer", [b"", b"\0\0\xff\x13 a phone's own data SEFT"])
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(options, trailer):
    noise = np.random.default_rng(0).integers(0, 256, (64, 320, 3), np.uint8)
    whole = encoded(Image.fromarray(noise), "JPEG", **options)
    assert load_photo(whole[:-2] + trailer).tobytes() == load_photo(whole).tobytes()
    for end in [len(whole) // 2, len(whole) - 150, *[whole.rfind(b"\xff\xd2")] * bool(options)]:
        with pytest.raises(PhotoError, match="cut off"):
            load_photo(whole[:end] + trailer)


def test_a_phones_200_megapixels_load():
    assert load_photo(encoded(Image.new("L", (16_320, 12_240), 90), "JPEG")).getcolors() == [(1020 * 765, (90,) * 3)]


@pytest.mark.parametrize("mode", ["RGBA", "P", "1", "I;16", "F"])
def test_a_large_photo_shrinks_band_by_band_to_the_same_pixels(mode, monkeypatch):
    levels = np.add.outer(np.arange(1400), np.arange(1360)) % 251
    image = Image.fromarray(levels.astype(np.uint8)).convert(mode)
    whole = load_photo(image)
    monkeypatch.setattr("captioner.photo.LARGE_PIXELS", 1_000_000)
    monkeypatch.setattr("captioner.photo._BAND_PIXELS", 100_000)
    assert whole.size == (680, 700) and load_photo(image).tobytes() == whole.tobytes()
