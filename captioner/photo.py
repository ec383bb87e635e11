"""The one photo loader, shared by the library, the app and the trainer."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile

from captioner.errors import PhotoError

Photo = str | os.PathLike[str] | bytes | Image.Image

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".gif", ".bmp", ".jp2", ".ppm"),
)
MAX_BYTES = 50_000_000
MAX_PIXELS = 120_000_000
# Large photos are halved while both sides keep this many pixels: three times what the encoders take, so that
# the final antialiased resize decides the result.
_WORKING_SIDE = 672

# Pillow knows more formats, but some of them (EPS) run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "ICO")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_CONTAINER_BRANDS = (b"WEBP", b"avif", b"avis", b"heic", b"heix", b"mif1", b"msf1")  # at byte 8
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
        image = photo if isinstance(photo, Image.Image) else _open(_read(photo, name), name)
        _check_pixels(image, name)
        image.load()
        return _normalise(image)
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except Exception as error:  # Decoders raise nearly every built-in type on damaged data.
        raise PhotoError(f"{name} is cut off or damaged, so it cannot be read to its end.") from error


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
    if image.format in ("JPEG", "MPO"):
        image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))  # JPEG can halve while decoding, for far less work.
    return image


def _check_pixels(image: Image.Image, name: str) -> None:
    width, height = image.size
    if width * height == 0:
        raise PhotoError(f"{name} is empty ({width}×{height} pixels).")
    if width * height > MAX_PIXELS:
        raise PhotoError(f"{name} has {width}×{height} pixels, over the limit of {MAX_PIXELS // 10**6} megapixels.")


def _normalise(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    turn = _upright_turn(image)
    image = _to_eight_bits(image)
    if turn is not None:
        image = image.transpose(turn)
    factor = 1
    while min(image.size) > 2 * factor * _WORKING_SIDE - 2 * factor:
        factor *= 2
    if factor > 1:
        image = image.reduce(factor)

    alpha = image.getchannel("A") if image.mode in ("LA", "RGBA") else None
    colours = _to_srgb(image if alpha is None else image.convert(image.mode[:-1]), profile)
    flat = Image.new("RGB", image.size, "white")  # A new image, so no metadata is applied twice.
    flat.paste(colours, mask=alpha)
    return flat


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata does not spoil the pixels.
        return None


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Convert to L, LA, RGB, RGBA or CMYK. Pillow's own conversion clips deep greys instead of scaling them."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode.startswith("I;16") or levels.max() > 255 else 255
        if image.mode == "F" and levels.max() <= 2:  # 0 to 1, with room for overshoot
            white = 1
        grey = np.rint(np.clip(levels, 0, white) * (255 / white)).astype(np.uint8)
        if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:  # a TIFF whose 0 is white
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


def small_jpeg(image: Image.Image, side: int, quality: int = 85) -> bytes:
    """Any browser shows it, whatever format the photo came in."""
    small, buffer = image.copy(), io.BytesIO()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
