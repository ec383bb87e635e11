"""The app's routes, its limits, and many visitors at once."""

import base64
import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from demo import limits
from demo.app import build_app, launch
from demo.server import uploads
from demo.studio import Studio
from tests import made_up, stand_in_hub
from tests.made_up import CAT, encoded, shape_photo

RING = shape_photo("red", "ring")


@pytest.fixture(scope="module")
def client(address):
    return Client(address, verbose=False, analytics_enabled=False)


def call(address, route, *data):
    """Through plain HTTP, which lets a caller send anything. Gives the last event's name and data."""
    event = httpx.post(f"{address}gradio_api/call/{route}", json={"data": data}).raise_for_status().json()["event_id"]
    events = httpx.get(f"{address}gradio_api/call/{route}/{event}", timeout=120).text
    name, answer = re.findall(r"event: (\w+)\ndata: (.*)", events)[-1]
    return name, json.loads(answer)


def upload(address, content):
    [path] = httpx.post(f"{address}gradio_api/upload", files={"files": ("p.png", content)}, timeout=120).json()
    return {"path": path, "meta": {"_type": "gradio.FileData"}}


def test_the_docs_example_runs(address, tmp_path, monkeypatch, capsys):
    text = (made_up.ROOT / "docs/api.md").read_text()
    (tmp_path / "photo.jpg").write_bytes(CAT.read_bytes())
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1].replace("http://127.0.0.1:7860", address), {})
    caption, steered, chances, names = capsys.readouterr().out.splitlines()
    assert "cat" in caption and steered.startswith("two") and "sofa" in steered
    assert len(json.loads(chances)) == 5 and "enhanced" in names


@pytest.mark.parametrize(
    ("route", "arguments", "message"),
    [
        ("/steer", {"prefix": "a " * 600}, "at most 1,000 characters"),
        ("/steer", {"require": ["a", "cat", "dog", "bed"]}, "At most 3"),
        ("/steer", {"ban": [5]}, "takes text"),
        ("/score", {"sentence": "cat " * 100}, "1 to 99 words"),
        ("/score", {"sentence": "a cat", "model": "/etc"}, "has no model"),
    ],
)
def test_limits_hold_for_api_callers(client, route, arguments, message):
    with pytest.raises(AppError, match=message):
        client.predict(handle_file(CAT), **arguments, api_name=route)


@pytest.mark.parametrize("key", ["url", "path"])
def test_a_data_url_is_a_photo_under_the_same_limits(address, tiny_model, key):
    def file(content):
        return {
            key: f"data:image/png;base64,{base64.b64encode(content).decode()}",
            "meta": {"_type": "gradio.FileData"},
        }

    assert call(address, "caption", file(encoded(RING, "PNG")), "shapes-model", None) == (
        "complete",
        [tiny_model.caption(RING).to_dict()],
    )
    vast = encoded(made_up.Image.new("1", (14_000, 14_000)), "PNG")
    assert "120 megapixels" in str(call(address, "caption", file(vast), "shapes-model", None))
    with pytest.raises(httpx.HTTPStatusError, match="413"):
        call(address, "caption", file(bytes(limits.REQUEST_BYTES)), "shapes-model", None)


def test_a_body_is_cut_off_at_the_limit_even_if_it_states_no_length(address):
    route = f"{address}gradio_api/call/caption"
    assert httpx.post(route, content=iter([bytes(limits.REQUEST_BYTES), b"!"])).status_code == 413
    assert "10,000 values" in httpx.post(route, json={"data": [[]] * limits.REQUEST_VALUES}).json()["detail"]


def test_the_server_fetches_no_address(client, monkeypatch):
    import gradio.processing_utils

    fetched = []
    monkeypatch.setattr(gradio.processing_utils, "async_ssrf_protected_download", lambda *given: fetched.append(given))
    with stand_in_hub.Hub() as server, pytest.raises(AppError, match="fetches no web address"):
        client.predict(handle_file(f"{server.address}/a/photo.jpg"), api_name="/caption")
    assert not fetched and not server.asked


def test_thirty_clients_at_once_each_get_their_own_caption(address, tiny_model):
    photos = [encoded(shape_photo(made_up.COLOURS[at % 3], made_up.SHAPES[at % 2], 4 * at), "PNG") for at in range(30)]
    with ThreadPoolExecutor(30) as pool:
        answers = list(
            pool.map(lambda photo: call(address, "caption", upload(address, photo), "shapes-model", 3), photos)
        )
    assert answers == [("complete", [tiny_model.caption(photo, 3).to_dict()]) for photo in photos]


def test_a_vanished_upload_gets_a_message(visit, studio, client):
    page = visit()
    page.locator(".picker input[type=file]").set_input_files(
        {"name": "gone.png", "mimeType": "", "buffer": encoded(RING, "PNG")}
    )
    expect(page.locator(".picker-examples [aria-pressed=true]")).to_have_count(0)
    next(Path(os.environ["GRADIO_TEMP_DIR"]).rglob("gone.png")).unlink()
    studio.image.cache_clear()
    page.get_by_role("tab", name="Take it away").click()
    expect(page.locator("#keep").get_by_role("alert")).to_contain_text("no longer on the server")


def test_the_sweep_deletes_old_uploads_and_the_oldest_beyond_the_room(tmp_path, monkeypatch):
    def stored(name, age, size):
        (file := tmp_path / name / "photo").parent.mkdir()
        file.write_bytes(bytes(size))
        os.utime(file, (time.time() - age,) * 2)
        return str(file)

    known = {stored("new", 1, 60), stored("middle", 10, 60), stored("old", 4000, 1), str(tmp_path / "gone")}
    uploads.sweep(known)
    assert sorted(folder.name for folder in tmp_path.iterdir()) == ["middle", "new"] and len(known) == 2
    monkeypatch.setattr(limits, "UPLOADS_BYTES", 100)
    uploads.sweep(known)
    assert [folder.name for folder in tmp_path.iterdir()] == ["new"]


def test_an_albums_uploads_go_before_a_photo_in_use(address, studio, monkeypatch):
    mine, *others = (upload(address, encoded(shape_photo("blue", "ring", at, 7), "PNG"))["path"] for at in range(3))
    studio.features(Path(mine), "shapes-model")
    for path in others:
        uploads.take_upload(path)
    monkeypatch.setattr(limits, "UPLOADS_KEPT", 1)
    uploads.sweep({mine, *others})
    assert list(map(os.path.exists, (mine, *others))) == [True, False, False]


def test_a_full_queue_says_so_and_a_running_app_sweeps(browser, tiny_model, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_LENGTH", 1)
    monkeypatch.setattr(limits, "SWEEP_SECONDS", 0.05)
    studio, entered, gate = (
        Studio({"baseline": tiny_model, "enhanced": tiny_model}),
        threading.Event(),
        threading.Event(),
    )
    launch(app := build_app(studio), prevent_thread_lock=True, quiet=True, server_name="127.0.0.1")
    try:
        page, file = browser.new_page(), upload(app.local_url, encoded(shape_photo("red", "ring", 1, 2), "PNG"))
        page.goto(app.local_url)
        monkeypatch.setattr(studio, "features", lambda *_: (entered.set(), gate.wait(60), tiny_model.encode(RING))[-1])
        for _ in range(2):  # One runs, and one waits.
            httpx.post(
                f"{app.local_url}gradio_api/call/caption", json={"data": [file, "enhanced", 3]}
            ).raise_for_status()
            assert entered.wait(60)
        page.get_by_role("button", name="Coffee cup").click()
        expect(page.locator(".picker-error")).to_contain_text("too busy")
        refusal = httpx.post(f"{app.local_url}gradio_api/call/caption", json={"data": [file, "enhanced", 3]})
        assert refusal.status_code == 503 and "Queue is full" in refusal.text
        gate.set()
        monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0)
        assert any(time.sleep(0.05) or not Path(file["path"]).parent.exists() for _ in range(600))
    finally:
        gate.set()
        app.close()


def test_a_callers_session_is_forgotten_and_a_pages_is_kept(browser, tiny_model, monkeypatch):
    monkeypatch.setattr(limits, "SWEEP_SECONDS", 0.1)
    app = build_app(Studio({"baseline": tiny_model, "enhanced": tiny_model}))
    launch(app, prevent_thread_lock=True, quiet=True, server_name="127.0.0.1")
    try:
        page = browser.new_page()
        page.goto(app.local_url)
        page.locator(".picker input[type=file]").set_input_files(
            {"name": "p.png", "mimeType": "", "buffer": encoded(RING, "PNG")}
        )
        expect(page.locator("#right-panel .player-caption")).to_have_text(tiny_model.caption(RING).text)
        for _ in range(5):
            assert (
                call(app.local_url, "caption", upload(app.local_url, CAT.read_bytes()), "enhanced", 1)[0] == "complete"
            )
        for _ in range(300):
            if len(sessions := list(app.state_holder.session_data.values())) <= 1:
                break
            time.sleep(0.1)
        assert [[Path(value).name for value in one.state_data.values()] for one in sessions] == [["p.png"]]
        page.close()
    finally:
        app.close()
