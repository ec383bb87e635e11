"""A Gradio app in a process of its own on loopback, and a plain HTTP client for it. It reads memory as on Linux."""

import contextlib
import dataclasses
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.timing import ROOT


@dataclasses.dataclass(frozen=True)
class Server:
    address: str
    process: subprocess.Popen
    uploads: Path
    http: httpx.Client

    def megabytes(self, field: str = "VmRSS") -> float:
        """Resident now, or at its peak with VmHWM."""
        return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) * 1024e-6

    def upload(self, photo: bytes) -> dict[str, Any]:
        [path] = self.http.post("/gradio_api/upload", files={"files": ("photo.jpg", photo)}).raise_for_status().json()
        return {"path": path, "meta": {"_type": "gradio.FileData"}}

    def call(self, route: str, *data: Any) -> Any:
        event = self.http.post(f"/gradio_api/call/{route}", json={"data": data}).raise_for_status().json()["event_id"]
        name, answer = re.findall(r"event: (\w+)\ndata: (.*)", self.http.get(f"/gradio_api/call/{route}/{event}").text)[
            -1
        ]
        if name != "complete":
            raise RuntimeError(answer)
        return json.loads(answer)[0]


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[Server]:
    """Run Python with these arguments, by default app.py, and wait for its first page."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"http://127.0.0.1:{(port := probe.getsockname()[1])}"
    with tempfile.TemporaryDirectory() as uploads, httpx.Client(base_url=address, timeout=300) as http:
        settings = {
            "SERVER_NAME": "127.0.0.1",
            "SERVER_PORT": str(port),
            "TEMP_DIR": uploads,
            "ANALYTICS_ENABLED": "False",
        }
        environment = os.environ | {f"GRADIO_{name}": value for name, value in settings.items()}
        command = [sys.executable, *(arguments or ["app.py"])]
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                while not _answers(http):
                    if process.poll() is not None:
                        raise RuntimeError("The app stopped before its first page.")
                    time.sleep(0.05)
                yield Server(address, process, Path(uploads), http)
            finally:
                process.kill()


def _answers(http: httpx.Client) -> bool:
    try:
        return http.get("/").is_success
    except httpx.TransportError:
        return False
