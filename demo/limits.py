"""What the app allows a visitor, beyond the library's own limits. docs/app.md lists them all."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from captioner import Model, OptionError
from captioner.language.subwords import Subwords
from captioner.request import OPTIONS

ALBUM_PHOTOS, ALBUMS, EXAMPLE_PHOTOS = 200, 50, 50
MASK_SIDE = 56
TEXT_LENGTH = 1000
Text = Annotated[str, Field(max_length=TEXT_LENGTH)]
REFERENCES_LENGTH = 5 * TEXT_LENGTH
References = Annotated[str, Field(max_length=REFERENCES_LENGTH)]
# For a model that writes in tokens: those of one text, and those that a pass holds in all its beams. Work with a pass
# of over LIGHT_TOKENS takes so much memory that only one such is under way at a time.
TEXT_TOKENS, PASS_TOKENS, LIGHT_TOKENS = 256, 16_000, 2000
FileName = Annotated[str, Field(max_length=255, pattern=r"^[^./\\\x00][^/\\\x00]*$")]
SHEET_BYTES = 5_000_000  # an album's captions files, which travel as Base64 in one request
DOWNLOAD_BYTES = 1_000_000_000
ANIMATION_PIXELS = 24_000_000  # in all its frames

REQUEST_BYTES, REQUEST_VALUES = 8_000_000, 10_000
QUEUE_LENGTH = 120  # in each queue
TURN_SECONDS = 0.5
UNDER_WAY = 4, 3, 2  # jobs that a queue has begun, which keep their memory: in all, of one address, of one visitor
UPLOAD_SECONDS, SWEEP_SECONDS = 3600, 10
UPLOADS_BYTES, UPLOADS_KEPT = 2_000_000_000, 500  # A smaller file counts as an equal share of the room.
# The texts that a model reads. Banned words only filter what it writes.
_READ = {"sentence", "rival", "query", *(name for name in OPTIONS if OPTIONS[name].kind in (str, tuple))} - {"ban"}


def check_tokens(model: Model, texts: Mapping[str, object]) -> None:
    """A Chinese character can take three tokens, and an English word of five letters one. `texts` are by option."""
    if not isinstance(model.vocabulary, Subwords):
        return
    for option in [name for name in texts if name in _READ]:
        given = texts[option] or ""
        count = model.vocabulary.count(" ".join(map(str, given)) if isinstance(given, list | tuple) else str(given))
        if count > TEXT_TOKENS:
            message = f"That text takes {count:,} of the model's tokens, and this app allows {TEXT_TOKENS}. Shorten it."
            raise OptionError(message, option=option)
