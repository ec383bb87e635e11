"""The page behind a proxy that serves it under a prefix."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.made_up import CAT
from tests.running_app import COFFEE, choose, expect_captions, serving


@contextlib.contextmanager
def proxy(target, strips):
    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/demo"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/demo" * strips).lstrip("/")
            headers = {**self.headers, "Accept-Encoding": "identity"}
            answer = httpx.request(self.command, target + path, content=body, headers=headers, timeout=60)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers.get("Content-Type", ""))
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(answer.content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/demo"
        server.shutdown()


@pytest.mark.parametrize("strips", [True, False])
def test_the_page_works_with_gradios_root_path(browser, studio, monkeypatch, strips):
    monkeypatch.setenv("GRADIO_ROOT_PATH", "/demo")
    with serving(studio) as app, proxy(app.local_url, strips) as address, browser.new_page() as page:
        page.goto(f"{address}/?photo=cat")
        expect_captions(page, studio, CAT)
        choose(page, COFFEE.read_bytes() + b"0")
        expect_captions(page, studio, COFFEE)
