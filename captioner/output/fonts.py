"""A font that can draw a text."""

import functools
import unicodedata

import regex
from PIL import ImageFont, features

from captioner.language.text import goes_by_character
from captioner.support.errors import OptionError

_NEEDS_SHAPING = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}\p{Indic_Syllabic_Category=Consonant}]")


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, or else a font of this computer's. Without one, a picture would show empty boxes."""
    if _NEEDS_SHAPING.search(text) and not features.check("raqm"):
        raise OptionError(f"Pillow needs the FriBiDi library to join the letters of “{text[:40]}”. Install that.")
    letters = frozenset(regex.findall(r"[\p{L}\p{M}\p{N}]", text))
    if (file := next((file for file in _files() if letters <= _letters(file)), None)) is None:
        missing = min(letters - _letters(_files()[0]))
        script = "CJK" if goes_by_character(missing) else unicodedata.name(missing, "Symbols").split()[0].title()
        raise OptionError(f"No font on this computer can draw “{text[:40]}”. Install one, such as Noto Sans {script}.")
    return ImageFont.truetype(file, size)


def runs_leftward(text: str) -> bool:
    first = regex.search(r"\p{L}", text)
    return bool(first and unicodedata.bidirectional(first[0]) in ("R", "AL"))


@functools.cache
def _files() -> list[str]:
    import matplotlib
    from matplotlib.font_manager import findSystemFonts

    installed = sorted(findSystemFonts(), key=lambda file: ("Regular" not in file, "Sans" not in file, file))
    return [f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", *installed]


@functools.cache
def _letters(file: str) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(map(chr, font.get_charmap() if font.scalable else ()))
