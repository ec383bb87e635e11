"""What stands between a request and Gradio, which would read a body of any size and download any address in it."""

import json
import re
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from captioner.photo import MAX_BYTES
from demo.limits import REQUEST_BYTES, REQUEST_VALUES
from demo.server.gradio_internals import UPLOAD_ROUTE, is_logged_in

REFUSED = "refused_address"  # the only key of what takes the place of a file that is given by its web address
_FORM_BYTES = 100_000  # what an upload may have beside its file
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and ("/page/" in scope["path"] or scope["path"].endswith(UPLOAD_ROUTE))
        if is_ours and not scope["path"].startswith(f"{scope.get('root_path', '')}/"):
            scope = {**scope, "root_path": ""}  # A proxy has taken the prefix off, where Starlette's mounts expect it.
        if is_ours and not await is_logged_in(Request(scope)):
            return await JSONResponse({"detail": "Not authenticated"}, 401)(scope, receive, send)
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD", "OPTIONS"):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        is_upload = scope["path"].endswith((UPLOAD_ROUTE, "/page/photo"))
        most = MAX_BYTES + _FORM_BYTES if is_upload else REQUEST_BYTES
        too_large = HTTPException(
            413,
            f"An upload can have {MAX_BYTES // 10**6} MB, and any other request, one with a data: URL too, "
            f"{REQUEST_BYTES // 10**6} MB and {REQUEST_VALUES:,} values.",
        )
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise too_large
            return message

        try:
            if int(headers.get("content-length", 0)) > most:
                raise too_large
            if not is_upload:
                body = await Request(scope, counted).body()
                if _values_in(body) > REQUEST_VALUES:
                    raise too_large
                body = _made_safe(body)
        except HTTPException as error:
            return await JSONResponse({"detail": error.detail}, error.status_code)(scope, receive, send)
        except ClientDisconnect:
            return None
        if is_upload:
            return await self._app(scope, counted, send)

        unread = [{"type": "http.request", "body": body}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replayed, send)


def _values_in(body: bytes) -> int:
    """About. Parsed, millions of tiny values would take thirty times their size in memory."""
    bare = _STRING.sub("", body.decode(json.detect_encoding(body), "replace"), 2 * REQUEST_VALUES)
    return bare.count(",") + bare.count("[")


def _made_safe(body: bytes) -> bytes:
    refused = []

    def checked(value: dict[str, Any]) -> dict[str, Any]:
        path = value.get("path")
        if isinstance(path, str) and path.startswith("data:"):  # Gradio would take it for a file's name.
            refused.append(value)
            return {"url": path}
        if isinstance(path, str) and "://" in path:
            refused.append(value)
            return {REFUSED: True}
        return value

    try:
        parsed = json.loads(body, object_hook=checked)
    except (ValueError, RecursionError):
        return body  # It is no JSON for Gradio either.
    if not refused and not _SURROGATE.search(body):
        return body
    return json.dumps(parsed, ensure_ascii=False).encode(errors="replace")  # Half of an emoji becomes a “?”.
