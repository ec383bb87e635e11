"""What the app allows a visitor, beyond the library's own limits. docs/app.md lists them all."""

from typing import Annotated

from pydantic import Field

ALBUM_PHOTOS = 200
MASK_SIDE = 56  # as in static/steer.js
Text = Annotated[str, Field(max_length=1000)]
References = Annotated[str, Field(max_length=5000)]
