"""The one photo loader, shared by the library, the app and the trainer."""

import contextlib
import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, JpegImagePlugin

from captioner.support.errors import PhotoError

Photo = str | os.PathLike[str] | bytes | Image.Image

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".tif", ".tiff", ".gif", ".bmp", ".jp2", ".j2k", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm"),
)
MAX_BYTES = 50_000_000
MAX_PIXELS, MAX_SIDE = 250_000_000, 65_535
# Photos above this are decoded one at a time, and shrunk band by band, so that their pixels are in memory only once.
LARGE_PIXELS = 16_000_000
_BAND_PIXELS, _decoding_large = 2_000_000, threading.Lock()
# Large photos are halved while both sides keep this many pixels: three times what the encoders take, so that
# the final antialiased resize decides the result.
_WORKING_SIDE = 672

# Pillow knows more formats, but some of them (EPS) run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_CONTAINER_BRANDS = (b"WEBP", b"avif", b"avis", b"heic", b"heix", b"mif1", b"msf1")  # at byte 8
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # one that ends a scan
_JPEG_PADDINGS = [  # with every restart marker, and then the end marker
    b"".join(filling + bytes([0xFF, 0xD0 + at]) for at in range(8)) + b"\xff\xd9"
    for filling in (bytes(200), bytes(range(250, 50, -1)))
]
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS:  # Pillow refuses twice this.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def load_photo(photo: Photo, *, name: str | None = None) -> Image.Image:
    """Return the photo as a viewer shows it: upright, 8-bit sRGB, transparency laid on white.

    Large photos come back smaller, in the same shape. Loading the result again changes nothing.
    An error's message begins with `name`, which is by default the file's, in quotation marks.
    """
    name = name or _name(photo)
    if isinstance(photo, ImageFile.ImageFile) and photo.tile:  # opened, and not read yet
        if photo.fp is None:
            raise PhotoError("The PIL image was closed before its pixels were read. Pass it while it is open.")
        if photo.format == "TIFF" and photo.filename and photo.tell() == 0:
            photo = os.fsdecode(photo.filename)  # Pillow garbles a rotated TIFF that it maps from a file.
    try:
        data = b"" if isinstance(photo, Image.Image) else _read(photo, name)
        image = photo if isinstance(photo, Image.Image) else _open(data, name)
        _check_pixels(image, name)
        with _decoding_large if image.width * image.height > LARGE_PIXELS else contextlib.nullcontext():
            try:
                return _normalise(_decoded(image, data, name))
            finally:
                if data:
                    image.close()
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except Exception as error:  # Decoders raise nearly every built-in type on damaged data.
        raise PhotoError(f"{name} is cut off or damaged, so it cannot be read to its end.") from error


def is_large(path: Path) -> bool:
    """Whether its header promises seconds of decoding."""
    try:
        with _open(_read(path, ""), "") as image:
            return image.width * image.height > LARGE_PIXELS
    except Exception:  # `load_photo` will say what is wrong.
        return False


def _name(photo: Photo) -> str:
    return f"“{Path(photo).name or photo}”" if isinstance(photo, str | os.PathLike) else "The photo"


def _read(photo: str | os.PathLike[str] | bytes, name: str) -> bytes:
    if isinstance(photo, bytes | bytearray | memoryview):
        data = bytes(photo)
    elif isinstance(photo, str | os.PathLike):
        data = _read_file(os.fspath(photo))
    else:
        raise PhotoError(f"A photo is a path, bytes or a PIL image, not {type(photo).__name__}.")
    if not data:
        raise PhotoError(f"{name} is empty (0 bytes).")
    if len(data) > MAX_BYTES:
        raise PhotoError(f"{name} is over the size limit of {MAX_BYTES // 10**6} MB.")
    return data


def _read_file(path: str) -> bytes:
    if path.startswith(("http://", "https://")):
        raise PhotoError(f"“{path}” is a web address. Download the photo first, then give its path.")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(MAX_BYTES + 1)
    except (FileNotFoundError, ValueError) as error:
        raise PhotoError(f"“{path}” does not exist.") from error
    except OSError as error:
        cause = "it is a folder" if os.path.isdir(path) else error.strerror
        raise PhotoError(f"“{path}” cannot be read: {cause}.") from error


def _open(data: bytes, name: str) -> Image.Image:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns from 89 megapixels on, and about odd metadata.
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except OSError as error:
        if data.startswith(_SIGNATURES) or data[8:12] in _CONTAINER_BRANDS:
            raise
        raise PhotoError(
            f"{name} is not an image in a supported format (JPEG, PNG, HEIC, AVIF, WebP, TIFF, GIF or BMP)."
        ) from error
    _check_pixels(image, name)
    return image


def _decoded(image: Image.Image, data: bytes, name: str) -> Image.Image:
    """`data` is empty for an image that the caller opened."""
    if not data or not isinstance(image, JpegImagePlugin.JpegImageFile) or image.fp is None:
        image.load()
        return image
    scan = image.fp.tell()
    try:
        return _drafted(image)
    except OSError:
        # Some phones write no end marker. If every pixel is there, what we put after the last changes nothing.
        if "progressive" in image.info or data[scan - 4 - 2 * image.layers] != image.layers:  # not one single scan
            raise
        pixels = data[: end.start() if (end := _JPEG_MARKER.search(data, scan)) else None].rstrip(b"\xff")
        first, second = (_drafted(_open(pixels + padding, name)) for padding in _JPEG_PADDINGS)
        if first.tobytes() != second.tobytes():
            raise
        return first


def _drafted(image: Image.Image) -> Image.Image:
    image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))  # JPEG can halve while decoding, for far less work.
    image.load()
    return image


def _check_pixels(image: Image.Image, name: str) -> None:
    width, height = image.size
    if width * height == 0:
        raise PhotoError(f"{name} is empty ({width}×{height} pixels).")
    if max(width, height) > MAX_SIDE:
        raise PhotoError(f"{name} has {width}×{height} pixels, over the limit of {MAX_SIDE:,} on a side.")
    if width * height > MAX_PIXELS:
        raise PhotoError(f"{name} has {width}×{height} pixels, over the limit of {MAX_PIXELS // 10**6} megapixels.")


def _normalise(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    turn = _upright_turn(image)
    white = _white(image)
    image = _shrunk(image, white) if image.width * image.height > LARGE_PIXELS else _to_eight_bits(image, image, white)
    if turn is not None:
        image = image.transpose(turn)
    if (factor := _reduction(image)) > 1:
        image = image.reduce(factor)

    alpha = image.getchannel("A") if image.mode in ("LA", "RGBA") else None
    colours = _to_srgb(image if alpha is None else image.convert(image.mode[:-1]), profile)
    flat = Image.new("RGB", image.size, "white")  # A new image, so no metadata is applied twice.
    flat.paste(colours, mask=alpha)
    return flat


def _reduction(image: Image.Image) -> int:
    factor = 1
    while min(image.size) > 2 * factor * (_WORKING_SIDE - 1) or image.width * image.height > factor**2 * LARGE_PIXELS:
        factor *= 2
    return factor


def _bands(image: Image.Image, multiple: int = 1) -> Iterator[Image.Image]:
    rows = multiple * max(_BAND_PIXELS // image.width // multiple, 1)
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _shrunk(image: Image.Image, white: int | None) -> Image.Image:
    factor = _reduction(image)
    bands = [_to_eight_bits(band, image, white).reduce(factor) for band in _bands(image, factor)]
    small = Image.new(bands[0].mode, (bands[0].width, sum(band.height for band in bands)))
    for at, band in enumerate(bands):
        small.paste(band, (0, at * bands[0].height))
    return small


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata does not spoil the pixels.
        return None


def _white(image: Image.Image) -> int | None:
    """The level of white, for greys of more than 8 bits."""
    if image.mode not in ("I", "F"):
        return 65535 if image.mode.startswith("I;16") else None
    most = max(np.nan_to_num(np.asarray(band)).max() for band in _bands(image))
    return 1 if image.mode == "F" and most <= 2 else 255 if most <= 255 else 65535  # 0 to 1 may overshoot.


def _to_eight_bits(image: Image.Image, whole: Image.Image, white: int | None) -> Image.Image:
    """Convert to L, LA, RGB, RGBA or CMYK. Pillow's own conversion clips deep greys instead of scaling them."""
    if white is not None:
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        grey = np.rint(np.clip(levels, 0, white) * (255 / white)).astype(np.uint8)
        if getattr(whole, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:  # a TIFF whose 0 is white
            grey = 255 - grey
        if isinstance(image.info.get("transparency"), int):
            grey[levels == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("L", "LA", "La") else "RGBA"
    else:
        mode = image.mode if image.mode in ("L", "CMYK") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        try:
            source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass  # Viewers, too, ignore a profile that is damaged or made for other channels.
    return image.convert("RGB")


def thumbnail(image: Image.Image) -> Image.Image:
    """At most 512 pixels a side."""
    return image.reduce(-(-max(image.size) // 512))


def small_jpeg(image: Image.Image, side: int, quality: int = 85) -> bytes:
    """Any browser shows it, whatever format the photo came in."""
    small, buffer = image.copy(), io.BytesIO()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
