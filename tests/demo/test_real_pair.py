"""The click, with the real command behind it, against stand-ins for the Hub and for COCO."""

import json
import shutil
import types

import httpx
import huggingface_hub
import pytest
from playwright.sync_api import expect
from starlette.requests import Request

from captioner.checkpoint.format import load_checkpoint
from demo.pair.job import PairJob
from demo.pair.routes import is_owner
from demo.studio import Studio
from tests import made_up, stand_in_coco, stand_in_hub
from tests.running_app import choose, open_tab, part, serving, words
from training.data.remote import STARTER_IDS
from training.recipes.catalogue import PAIR_ENCODERS

SLOW = {"timeout": 240_000}


@pytest.fixture
def outside(studio, tmp_path, monkeypatch):
    """The Hub, which has only the stand-ins' encoders so far, and COCO's server. `studio` has fetched those two."""
    for name in ("baseline", "enhanced"):
        folder = f"models--{studio.checkpoint(name).config.encoder.name.replace('/', '--')}"
        shutil.copytree(f"{huggingface_hub.constants.HF_HUB_CACHE}/{folder}", tmp_path / "hub" / folder, symlinks=True)
    ids = json.loads(STARTER_IDS.read_bytes())
    parts = {"train": ids["train"], "val": ids["val"] + ids["test"]}
    files = stand_in_coco.release(2017, photos=False, **parts)
    photo = made_up.encoded(made_up.shape_photo("red", "ring"), "JPEG")  # The bytes behind it make each another file.
    files |= {f"{part}2017/{key:012}.jpg": photo + b"%d" % key for part in parts for key in parts[part]}
    with stand_in_hub.Hub() as hub, stand_in_coco.serve(files) as coco:
        settings = {"HF_ENDPOINT": hub.address, "HF_HUB_CACHE": tmp_path / "hub", "CAPTIONER_COCO_URL": coco.url}
        for name, value in (settings | {"CAPTIONER_CACHE": tmp_path / "cache"}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield hub


def test_the_whole_click(visit, studio, outside, tiny_encoder, tmp_path):
    def app(**options):
        own = Studio({name: studio.models[name] for name in ("baseline", "enhanced")}, judge=False)
        return serving(own, pair=PairJob(own, tmp_path / "pair", ["--limit", "4", "--epochs", "1"]), **options)

    with app() as first:
        page = visit(at=first.local_url)
        line, start = part(page, "pair"), page.get_by_role("button", name="Get the real pair")
        expect(line).to_contain_text("stand-ins: ResNet-18 for VGG-19, and ResNet-50 for ResNet-101")
        expect(line).to_contain_text("GB")
        start.click()
        expect(line).to_contain_text("the stand-ins stay. Cannot fetch “timm/vgg19.tv_in1k”", **SLOW)
        expect(page.get_by_label("Left model")).to_have_value("baseline")

        for name in PAIR_ENCODERS:
            outside.add(name, tiny_encoder)
        start.dblclick()
        page.get_by_role("button", name="Cancel").click()
        expect(start).to_be_visible()
        assert not (tmp_path / "pair/.wanted").exists()
        start.click()
        choose(page, made_up.shape_photo("red", "ring"))
        expect(words(page, "left")).to_be_visible()
        expect(line).to_contain_text("Step", **SLOW)

    with app(server_port=first.server_port):  # The work goes on by itself, and the open page learns of its end.
        expect(page.get_by_label("Left model")).to_have_value("real-baseline", **SLOW)
        cider = load_checkpoint(tmp_path / "pair/enhanced").scores["test"].metrics["cider"]
        for fact in ("ResNet-101 (adapted)", f"CIDEr {cider:.1f} (4 test photos", "Captions then trained the map"):
            expect(part(page, "facts").last).to_contain_text(fact)
        expect(line).to_be_hidden()
        expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)
        page.go_back()
        expect(page.get_by_label("Left model")).to_have_value("baseline")
        expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)
        expect(page.get_by_role("button", name="Show the real pair")).to_be_visible()
        open_tab(page, "Results")
        expect(page.locator("#results")).to_contain_text("VGG-19 (adapted)")

    with app() as later:
        page = visit(at=later.local_url)
        expect(page.get_by_label("Right model")).to_have_value("real-enhanced")
        expect(page.get_by_label("Right model").locator("option[value=enhanced]")).to_contain_text("ResNet-50")


@pytest.mark.parametrize(
    ("client", "headers", "owner"),
    [
        ("127.0.0.1", {}, True),
        ("::1", {"host": "[::1]:7860", "origin": "http://[::1]:7860"}, True),
        ("127.0.0.1", {"host": "localhost:7860", "origin": "http://localhost:7860"}, True),
        ("192.0.2.7", {}, False),
        ("127.0.0.1", {"origin": "https://other.example"}, False),
        ("127.0.0.1", {"origin": "http://127.0.0.1:8000"}, False),
        ("127.0.0.1", {"origin": "null"}, False),
        ("127.0.0.1", {"host": "other.example:7860", "origin": "http://other.example:7860"}, False),
        ("127.0.0.1", {"x-forwarded-for": "192.0.2.7"}, False),
    ],
)
def test_who_is_the_owner(client, headers, owner):
    headers = {"host": "127.0.0.1:7860", "origin": "http://127.0.0.1:7860"} | headers
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    assert is_owner(Request({"type": "http", "path": "/", "client": (client, 1), "headers": pairs})) == owner


def test_a_spaces_visitor_is_told_of_the_stand_ins_and_can_start_nothing(visit, address, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "ada/app")
    monkeypatch.setattr("demo.pair.job.subprocess", types.SimpleNamespace())
    page = visit()
    expect(part(page, "pair")).to_contain_text("These are stand-ins")
    expect(part(page, "pair").get_by_role("button")).to_have_count(0)
    answer = httpx.post(f"{address}page/pair/start", headers={"Origin": address.rstrip("/")})
    assert (answer.status_code, answer.json()["state"]) == (403, "absent")


def test_a_damaged_pair_is_named_and_the_stand_ins_stay(studio, tiny_run, tmp_path):
    for name in ("baseline", "enhanced"):
        shutil.copytree(tiny_run, tmp_path / name)
    (tmp_path / "enhanced/model.safetensors").write_bytes(b"cut")
    own = Studio(dict(studio.models), judge=False)
    assert "cut off or damaged" in PairJob(own, tmp_path).status.error and "real-baseline" not in own.names
