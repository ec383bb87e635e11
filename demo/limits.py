"""What the app allows a visitor, beyond the library's own limits. docs/hosting.md lists them all."""

from typing import Annotated

from pydantic import Field

ALBUM_PHOTOS, ALBUMS, EXAMPLE_PHOTOS = 200, 50, 50
MASK_SIDE = 56
TEXT_LENGTH = 1000
Text = Annotated[str, Field(max_length=TEXT_LENGTH)]
REFERENCES_LENGTH = 5 * TEXT_LENGTH
References = Annotated[str, Field(max_length=REFERENCES_LENGTH)]
FileName = Annotated[str, Field(max_length=255, pattern=r"^[^./\\\x00][^/\\\x00]*$")]
SHEET_BYTES = 5_000_000  # an album's captions files, which travel as Base64 in one request
DOWNLOAD_BYTES = 1_000_000_000
ANIMATION_PIXELS = 24_000_000  # in all its frames

REQUEST_BYTES, REQUEST_VALUES = 8_000_000, 10_000
QUEUE_LENGTH = 120  # in each queue
UPLOAD_SECONDS, SWEEP_SECONDS = 3600, 10
UPLOADS_BYTES, UPLOADS_KEPT = 2_000_000_000, 500  # A smaller file counts as an equal share of the room.
