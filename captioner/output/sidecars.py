"""A caption as a small file beside its photo: text for the trainer, or XMP for photo software."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from PIL import ExifTags, Image, IptcImagePlugin

from captioner.photo import is_photo

KINDS = ("txt", "xmp")
_NOT_IN_A_LINE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")
_FIELDS = (
    "{http://purl.org/dc/elements/1.1/}description",
    "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}AltTextAccessibility",
)
_IPTC_CAPTION = 2, 120
_CAMERAS_OWN = re.compile(r"|[A-Z ]*DIGITAL CAMERA|SONY DSC|default")
_XMP = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""
    xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:Iptc4xmpCore="http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/">
   <dc:description>{text}</dc:description>
   <Iptc4xmpCore:AltTextAccessibility>{text}</Iptc4xmpCore:AltTextAccessibility>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
"""


def sidecar(caption: str, kind: str) -> bytes:
    line = _NOT_IN_A_LINE.sub(" ", caption).strip()
    if kind == "txt":
        return f"{line}\n".encode()
    sentence = line[:1].upper() + line[1:] + ("" if re.search(r"[.!?…。][\"'”’)]?$|^$", line) else ".")
    return _XMP.format(text=f'<rdf:Alt><rdf:li xml:lang="x-default">{escape(sentence)}</rdf:li></rdf:Alt>').encode()


def description_in(xmp: bytes) -> str:
    """Empty if it has none. What is no XML raises `ElementTree.ParseError`."""
    nodes = list(ElementTree.fromstring(xmp).iter())
    texts = (node.itertext() if node.tag == field else [node.get(field, "")] for field in _FIELDS for node in nodes)
    return next((text.strip() for parts in texts for text in parts if text.strip()), "")


def has_description(photo: Path) -> bool:
    """In its own EXIF, IPTC or XMP. What a camera writes there of itself is none."""
    descriptions: list[object] = []
    with contextlib.suppress(Exception), Image.open(photo) as image:  # The loader reports a bad photo.
        descriptions += [image.getexif().get(ExifTags.Base.ImageDescription), image.info.get("Description")]
        windows = (image.getexif().get(tag) for tag in (ExifTags.Base.XPTitle, ExifTags.Base.XPComment))
        descriptions += [bytes(tag_value).decode("utf-16-le", "replace") for tag_value in windows if tag_value]
        with contextlib.suppress(ElementTree.ParseError):
            descriptions.append(description_in(image.info.get("xmp", b"").strip(b"\0")))
        descriptions.append((IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_CAPTION))
    texts = (
        value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in descriptions if value
    )
    return any(not _CAMERAS_OWN.fullmatch(text.strip("\0 ")) for text in texts)


def sidecar_stem(photo: str, neighbours: Iterable[str]) -> str:
    """A sidecar's name without its ending: "a" for a.jpg, or "a.jpg" if a.png lies among its `neighbours`."""
    stem = PurePath(photo).stem
    twins = (name for name in neighbours if name.casefold().startswith(f"{stem.casefold()}.") and name != photo)
    return photo if any(is_photo(name) and len(PurePath(name).stem) == len(stem) for name in twins) else stem
