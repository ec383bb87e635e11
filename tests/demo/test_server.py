"""The app's routes, its limits, and many visitors at once."""

import base64
import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from captioner import CaptionerError
from demo import limits
from demo.app import build_app, launch
from demo.studio import Studio
from tests import made_up, stand_in_hub
from tests.made_up import CAT, encoded, shape_photo
from tests.running_app import COFFEE, choose, held, serving, set_width, view, words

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


def upload(address, content, name="p.png"):
    [path] = httpx.post(f"{address}gradio_api/upload", files={"files": (name, content)}, timeout=120).json()
    return {"path": path, "meta": {"_type": "gradio.FileData"}}


def test_the_api_answers_as_the_library_does(client, studio):
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/caption", "/steer", "/score", "/models"]
    answer = client.predict(handle_file(COFFEE), "baseline", 5, api_name="/caption")
    assert answer == studio.models["baseline"].caption(COFFEE, 5).to_dict()
    assert (
        client.predict(handle_file(COFFEE), api_name="/caption")["caption"]
        == studio.models["enhanced"].caption(COFFEE).text
    )
    for arguments, message in [
        ((handle_file(COFFEE), "owner/repo", 3), "has no model"),
        ((handle_file(COFFEE), "enhanced", 21), "from 1 to 20"),
        ((handle_file(__file__), "enhanced", 3), "not an image"),
        ((str(COFFEE), "enhanced", 3), "No photo was uploaded"),
    ]:
        with pytest.raises(AppError, match=message):
            client.predict(*arguments, api_name="/caption")


@pytest.mark.parametrize(
    ("route", "arguments", "message"),
    [
        ("/steer", {"prefix": "a " * 600}, "at most 1,000 characters"),
        ("/steer", {"require": ["a", "cat", "dog", "bed"]}, "At most 3"),
        ("/steer", {"ban": [5]}, "takes text"),
        ("/score", {"sentence": "???"}, "1 to 599 words"),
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
    vast = encoded(made_up.Image.new("1", (16_000, 16_000)), "PNG")
    assert "250 megapixels" in str(call(address, "caption", file(vast), "shapes-model", None))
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


def ask(address, body):
    return json.loads(httpx.post(f"{address}page/ask", json=body, timeout=120).text.splitlines()[-1])


def test_the_page_is_told_which_photo_the_server_lacks(address):
    photo = encoded(shape_photo("green", "ring", 3, 5), "PNG")
    asked = {"question": "caption", "photo": hashlib.sha256(photo).hexdigest(), "model": "shapes-model", "beam": 2}
    assert ask(address, {"asked": asked}) == {"asked": asked, "missing": [asked["photo"]]}
    httpx.post(f"{address}page/photo", content=photo, timeout=120).raise_for_status()
    assert ask(address, {"asked": asked})["answer"]["caption"]["caption"].startswith("a green ring")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([], "did not understand"),
        ({"asked": {"question": "none"}}, "did not understand"),
        ({"asked": {"question": "caption", "photo": "../x", "model": "enhanced"}}, "did not understand"),
        ({"asked": {"question": "read", "model": "enhanced", "sentence": "a" * 2000}}, "did not understand"),
        ({"asked": {"question": "atlas", "model": "/etc"}}, "has no model"),
        ({"asked": {"question": "verdict"}}, "has no model “m2-open”"),
        ({"asked": {"question": "animation"}, "attached": {"frames": ["data:,AAAA"]}}, "cannot be read"),
    ],
)
def test_a_bad_request_of_the_page_gets_a_message(address, body, message):
    assert message in ask(address, body)["error"]


def test_a_gradio_without_the_internals_stops_the_start(tiny_model, monkeypatch):
    monkeypatch.delattr("gradio.routes.App.is_authenticated")
    with pytest.raises(CaptionerError, match=r"does not work with Gradio .*is_authenticated"):
        launch(build_app(Studio({"enhanced": tiny_model})))


def test_messages_name_their_cause(address, client):
    photo = upload(address, encoded(RING, "PNG"), ".jpg")
    assert call(address, "caption", photo)[1][0]["words"]
    assert "sentence must be text" in str(call(address, "score", photo))
    assert "No photo was uploaded" in str(call(address, "caption"))
    assert "dog" not in client.predict(handle_file(CAT), ban=["dog"] * 200, api_name="/steer")["words"]


def test_a_login_guards_the_pages_routes_too(tiny_model):
    studio = Studio({"enhanced": tiny_model}, judge=False)
    with serving(studio, auth=("ada", "secret")) as app, httpx.Client(base_url=app.local_url) as visitor:
        assert {visitor.post(route).status_code for route in ("page/ask", "gradio_api/upload")} == {401}
        visitor.post("login", data={"username": "ada", "password": "secret"})
        assert visitor.post("page/ask").status_code == 200


def test_a_full_queue_says_so_and_a_running_app_sweeps(visit, tiny_model, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_LENGTH", 1)
    monkeypatch.setattr(limits, "SWEEP_SECONDS", 0.05)
    with serving(studio := Studio({"baseline": tiny_model, "enhanced": tiny_model}, judge=False)) as app:
        file = upload(app.local_url, encoded(RING, "PNG"))
        assert call(app.local_url, "caption", file)[0] == "complete"
        first, second = (visit(at=app.local_url) for _ in range(2))
        choose(second, RING)
        expect(words(second, "right")).to_contain_text("a red ring")
        with held(monkeypatch, studio, "caption"):
            set_width(first, 5)
            expect(first.get_by_text("waiting for a turn")).to_be_visible()
            set_width(second, 5)
            expect(view(second, "right")).to_contain_text("The server is busy")
        expect(words(second, "right")).to_contain_text("a red ring")

        assert len(list((folder := Path(file["path"]).parent).iterdir())) == 2
        monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0)
        assert any(time.sleep(0.05) or not folder.exists() for _ in range(600))
        assert any(time.sleep(0.05) or not app.state_holder.session_data for _ in range(600))
