"""What a chat or a social site shows for a link to the app. Gradio writes its own name and picture into every page."""

import html
import re

from gradio.route_utils import get_root_url
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TITLE = "Captioner"
_DESCRIPTION = (
    "See how an image captioner thinks: two captions of your photo, and where each model looks for each word."
)
_GRADIOS_TAGS = re.compile(rb'<meta\s+(?:property="og:|name="twitter:)[^>]*>')


class LinkPreview:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or not scope["path"].endswith("/"):
            return await self._app(scope, receive, send)
        held: list[Message] = []

        async def rewriting(message: Message) -> None:
            if message["type"] == "http.response.start":
                if Headers(scope=message).get("content-type", "").startswith("text/html"):
                    return held.append(message)
            elif held:
                start, page = held.pop(), _GRADIOS_TAGS.sub(b"", message["body"])
                message = {**message, "body": page.replace(b"<head>", b"<head>" + _tags(Request(scope)), 1)}
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
                await send(start)
            await send(message)

        return await self._app(scope, receive, rewriting)


def _tags(request: Request) -> bytes:
    root = get_root_url(request, "/", request.app.root_path)  # type: ignore[arg-type]
    facts = {"type": "website", "title": TITLE, "description": _DESCRIPTION, "image": f"{root}/page/static/preview.jpg"}
    tags = [f'<meta property="og:{name}" content="{html.escape(text)}">' for name, text in facts.items()]
    return "".join([*tags, '<meta name="twitter:card" content="summary_large_image">']).encode()
