"""Take it away: the caption as a GIF, a PNG and JSON. They travel in the answer, so no file stays on the server."""

import base64

from demo.views import Answer, Scene, Tab

_TYPES = {"gif": "image/gif", "png": "image/png", "json": "application/json"}


def files(scene: Scene) -> Answer:
    caption, image = scene.caption, scene.studio.image(scene.path)
    urls = {
        kind: f"data:{media};base64,{base64.b64encode(caption.export(kind, image)).decode()}"
        for kind, media in _TYPES.items()
    }
    return {"caption": caption.text, "files": urls, "blind": caption.attention is None}


TAB = Tab(
    "keep",
    "Take it away",
    "This photo's caption and attention, as files for a slide, a report or a notebook.",
    {"files": files},
    shows_photo=False,
)
