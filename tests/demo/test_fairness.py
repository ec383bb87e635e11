"""One visitor against the rest."""

import asyncio
import io
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from PIL import Image
from starlette.requests import Request

from captioner import ModelError
from captioner.models import loading
from demo import limits
from demo.server import dispatcher
from demo.server.queues import Queue
from demo.server.uploads import Uploads, content_hash
from demo.server.visitors import Visitor
from demo.studio import Studio
from demo.tabs import album
from tests.demo.test_server import RING, ask, call, upload
from tests.made_up import CAT, ROOT, encoded
from tests.running_app import held, serving

GREEDY, MODEST = Visitor("10.0.0.1", "a"), Visitor("10.0.0.1", "b")


@pytest.fixture
def small(tiny_model):
    with serving(studio := Studio({"enhanced": tiny_model}, judge=False)) as app:
        yield app.local_url, studio


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    (uploads := Uploads()).open()
    yield uploads
    uploads.close()


@pytest.mark.parametrize(
    "greedy", [lambda at: GREEDY, lambda at: Visitor("10.0.0.2", str(at))], ids=["one", "disguised"]
)
def test_a_visitor_who_fills_a_queue_loses_a_place_and_takes_turns(greedy):
    async def flood():
        queue, done, go = Queue(), [], threading.Event()

        async def job(visitor):
            def work(progress):
                go.wait(60)
                done.append(visitor)
                return {"answer": None}

            return [line async for line in queue.run(visitor, work)][-1]

        jobs = [asyncio.create_task(job(visitor)) for visitor in [*map(greedy, range(125)), MODEST]]
        await asyncio.sleep(0)
        go.set()
        return await asyncio.gather(*jobs), done

    lines, done = asyncio.run(flood())
    assert [at for at, line in enumerate(lines) if "later" in line] == list(range(120, 125))
    assert done.index(MODEST) <= 2


@pytest.mark.parametrize(
    ("forwarded", "expected"),
    [
        (["93.184.216.34"], "93.184.216.34"),
        (["93.184.216.34, 10.16.0.7"], "93.184.216.34"),
        (["1.2.3.4, made up, 93.184.216.34, 10.16.0.7"], "93.184.216.34"),
        (["1.2.3.4", "93.184.216.34"], "93.184.216.34"),
        (["::ffff:93.184.216.34"], "93.184.216.34"),
        (["2a01:1:2:3:4:5:6:7"], "2a01:1:2:3::/64"),
        (["1.2.3.4, unknown"], ""),
        (["10.16.0.7"], ""),
        ([], ""),
    ],
)
def test_the_address_is_the_one_that_a_spaces_proxy_saw_and_elsewhere_the_callers(monkeypatch, forwarded, expected):
    headers = [(b"x-forwarded-for", line.encode()) for line in forwarded]
    request = Request({"type": "http", "client": ("10.16.0.9", 1), "headers": headers})
    monkeypatch.delenv("SPACE_ID", raising=False)
    assert Visitor.of(request).address == "10.16.0.9"
    monkeypatch.setenv("SPACE_ID", "ada/app")
    assert Visitor.of(request).address == expected


def test_on_a_space_the_page_and_the_api_go_by_the_forwarded_address(small, monkeypatch):
    address, seen, run = small[0], [], Queue.run
    client = Client(address, verbose=False, headers=(headers := {"X-Forwarded-For": "93.184.216.34, 10.16.0.7"}))
    monkeypatch.setattr(Queue, "run", lambda queue, visitor, *rest: seen.append(visitor) or run(queue, visitor, *rest))
    monkeypatch.setenv("SPACE_ID", "ada/app")
    assert "preview" in httpx.post(f"{address}page/photo", content=CAT.read_bytes(), headers=headers, timeout=60).text
    assert client.predict(handle_file(CAT), api_name="/caption")["words"]
    assert len(seen) >= 2 and {visitor.address for visitor in seen} == {"93.184.216.34"}


def test_the_direct_route_waits_in_the_same_queue(small, monkeypatch):
    (address, studio), body = small, {"data": [upload(small[0], encoded(RING, "PNG")), "enhanced", 3]}
    monkeypatch.setattr(limits, "QUEUE_LENGTH", 3)
    with ThreadPoolExecutor(9) as pool:
        with held(monkeypatch, studio, "features"):
            calls = [
                pool.submit(httpx.post, f"{address}gradio_api/run/caption", json=body, timeout=120) for _ in range(8)
            ]
            ended = as_completed(calls, 60)
            assert all("Queue is full" in next(ended).result().text for _ in range(4))
            other = Client(address, verbose=False).submit(handle_file(CAT), api_name="/caption")
            assert "Queue is full" in next(ended).result().text
        assert other.result()["words"] and sum(one.result().is_success for one in calls) == 3


def test_a_large_photo_holds_up_no_caption_and_a_vast_side_is_refused(small, monkeypatch, tiny_model):
    address, large = small[0], encoded(RING.resize((4480, 4480), Image.Resampling.NEAREST), "PNG")
    with ThreadPoolExecutor() as pool:
        with held(monkeypatch, dispatcher, "load_photo") as entered:
            slow = pool.submit(call, address, "caption", upload(address, large))
            assert entered.wait(60)
            assert call(address, "caption", upload(address, CAT.read_bytes()))[0] == "complete"
            assert "preview" in httpx.post(f"{address}page/photo", content=CAT.read_bytes(), timeout=60).text
        assert slow.result() == ("complete", [tiny_model.caption(large).to_dict()])
    thin = encoded(Image.new("1", (1, 70_000)), "PNG")
    assert "65,535 on a side" in httpx.post(f"{address}page/photo", content=thin).text


def test_a_download_holds_up_no_caption_and_its_failure_is_remembered(small, monkeypatch):
    tries = []

    def refuse(config, progress):
        tries.append(config)
        raise ModelError("The Hub cannot be reached.")

    address, photo = small[0], upload(small[0], CAT.read_bytes())
    monkeypatch.setattr(loading, "fetch_encoder", refuse)
    with ThreadPoolExecutor() as pool:
        with held(monkeypatch, loading, "fetch_encoder") as entered:
            waiting = pool.submit(call, address, "caption", photo, "m2")
            assert entered.wait(60) and call(address, "caption", photo)[0] == "complete"
        assert "cannot be reached" in str(waiting.result())
    assert "cannot be reached" in str(call(address, "caption", photo, "m2")) and len(tries) == 1


@pytest.mark.parametrize("route", ["gradio_api/upload", "page/photo"])
def test_an_upload_that_is_cut_off_leaves_nothing(small, route, capfd):
    url, folder = httpx.URL(small[0]), Path(os.environ["GRADIO_TEMP_DIR"])
    before = set(folder.rglob("*"))
    head = (
        f"POST /{route} HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\nContent-Type: multipart/form-data; boundary=b"
    )
    part = '--b\r\nContent-Disposition: form-data; name="files"; filename="a.jpg"'
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{part}\r\n\r\n".encode() + bytes(3_000_000))
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    assert call(small[0], "models")[0] == "complete"
    assert set(folder.rglob("*")) == before and "Traceback" not in capfd.readouterr().err


def test_who_holds_the_most_loses_files_and_old_ones_go(uploads):
    kept = uploads.keep(MODEST, io.BytesIO(b"mine"))
    flood = [uploads.keep(GREEDY, io.BytesIO(b"%d" % number)) for number in range(501)]
    assert kept.exists() and [file.exists() for file in flood] == [False] * 2 + [True] * 499
    os.utime(kept, (time.time() - 4000,) * 2)
    uploads.sweep()
    assert not kept.parent.exists() and flood[2].exists()


def test_a_flood_of_the_apis_uploads_costs_the_page_nothing(small, monkeypatch):
    monkeypatch.setattr(limits, "UPLOADS_KEPT", 5)
    httpx.post(f"{small[0]}page/photo", content=CAT.read_bytes(), headers={"X-Visitor": "mine"})
    for number in range(8):
        upload(small[0], b"%d" % number)
    assert list(Path(os.environ["GRADIO_TEMP_DIR"]).rglob(f"{content_hash(CAT.read_bytes())}/photo"))


def test_files_go_when_the_server_is_interrupted_or_at_the_next_start(uploads, tmp_path):
    code = (
        "import io, os; from demo.server.uploads import *; u = Uploads(); u.open(); u.keep(Visitor(), io.BytesIO(b'x'))"
    )
    alive = uploads.keep(MODEST, io.BytesIO(b"in use"))
    subprocess.run([sys.executable, "-c", f"{code}; os._exit(1)"], cwd=ROOT)
    assert len(list(tmp_path.rglob("photo"))) == 2
    subprocess.run([sys.executable, "-c", f"{code}; raise KeyboardInterrupt"], cwd=ROOT, capture_output=True)
    assert list(tmp_path.rglob("photo")) == [alive]


def test_failed_album_calls_cost_nobody_an_album(small):
    httpx.post(f"{small[0]}page/photo", content=(photo := encoded(RING, "PNG")))
    asked = {"question": "album draft", "model": "enhanced"}
    assert "answer" in ask(small[0], {"asked": asked | {"album": "mine", "photo": content_hash(photo)}})
    for number in range(limits.ALBUMS + 1):
        assert "missing" in ask(small[0], {"asked": asked | {"album": str(number), "photo": "0" * 64}})
    assert len(album._cache["mine", "enhanced"].album) == 1 and len(album._cache) == limits.ALBUMS
