"""The page's HTML, in place of Gradio's, which takes seconds to start and gives links its own name and picture."""

import html
import string

from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from demo.routes import STATIC
from demo.server.gradio_internals import FONTS, is_logged_in, public_address

_RELATIONS = {".css": "stylesheet", ".js": "modulepreload"}


class Index:
    """Gradio keeps its login form, and any address with a `view`, which is where it describes the API."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._template = string.Template((STATIC / "index.html").read_text(encoding="utf-8"))
        self._links = _links()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] in ("/", f"{scope.get('root_path', '')}/"):
            request = Request(scope)
            if request.method == "GET" and "view" not in request.query_params and await is_logged_in(request):
                page = self._template.substitute(links=self._links, root=html.escape(public_address(request)))
                return await HTMLResponse(page, headers={"Cache-Control": "no-cache"})(scope, receive, send)
        return await self._app(scope, receive, send)


def _links() -> str:
    """Naming every module lets the browser fetch them all at once."""
    files = sorted(file.relative_to(STATIC) for file in STATIC.rglob("*") if file.suffix in _RELATIONS)
    links = [f'<link rel="{_RELATIONS[file.suffix]}" href="page/static/{file.as_posix()}">' for file in files]
    fonts = [f'<link rel="preload" as="font" href="{address}" crossorigin>' for address in FONTS]
    return "\n".join([*fonts, *links])
