"""The click, with the real command behind it, against stand-ins for the Hub and for COCO."""

import shutil
import threading
import types

import httpx
import huggingface_hub
import pytest
from playwright.sync_api import expect
from starlette.requests import Request

import captioner
from captioner.checkpoint.format import load_checkpoint
from captioner.checkpoint.shipped import PAIR
from demo.pair.job import PairJob
from demo.pair.routes import is_owner
from demo.studio import Studio, load_models
from tests import made_up, stand_in_coco, stand_in_hub
from tests.running_app import choose, click, part, serving, view, words
from training.data import open_data
from training.real_pair_files import ModelFiles, val_cider
from training.recipes.catalogue import PAIR_ENCODERS

FOLD = "Use bigger encoders"
SLOW = {"timeout": 240_000}
RELEASED = made_up.ROOT / "tests/released/real-pair/baseline"
SETTINGS = made_up.TINY_SETTINGS | {"batch_photos": 2, "epochs": 4, "patience": 4, "search.max_length": 8}
QUICK = ["--limit", "9", *(word for name, value in SETTINGS.items() for word in ("--set", f"{name}={value}"))]


@pytest.fixture(scope="module")
def studio():
    """The other tests' studio has models that take long to make."""
    return Studio(load_models(*PAIR, []), judge=False)


@pytest.fixture(scope="module")
def address(studio):
    with serving(studio) as app:
        yield app.local_url


class HeldFiles(dict):
    """Those in `held` are not sent before `released` is set."""

    def __init__(self, files):
        super().__init__(files)
        self.held, self.released = set(), threading.Event()

    def __getitem__(self, path):
        if path in self.held:
            self.released.wait(240)
        return super().__getitem__(path)


@pytest.fixture
def outside(studio, tmp_path, monkeypatch):
    """The Hub, which has only the stand-ins' encoders so far, and COCO's server, which holds back the test photos."""
    for name in PAIR:  # `studio` has fetched these.
        folder = f"models--{studio.checkpoint(name).config.encoder.name.replace('/', '--')}"
        shutil.copytree(f"{huggingface_hub.constants.HF_HUB_CACHE}/{folder}", tmp_path / "hub" / folder, symlinks=True)
    files = HeldFiles(stand_in_coco.release(2014, train=range(1, 10), val=range(100, 130)))
    with stand_in_hub.Hub() as hub, stand_in_coco.serve(files) as coco:
        settings = {"HF_ENDPOINT": hub.address, "HF_HUB_CACHE": tmp_path / "hub", "CAPTIONER_COCO_URL": coco.url}
        for name, value in (settings | {"CAPTIONER_CACHE": tmp_path / "cache"}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        test = open_data("coco2014", tmp_path / "elsewhere").split("test", photos=False)
        files.held = {f"val2014/{example.photo.name}" for example in test}
        yield types.SimpleNamespace(hub=hub, test_photos=files.released)
        files.released.set()


def app_with_job(studio, folder, flags, **options):
    own = Studio({name: studio.models[name] for name in PAIR}, judge=False)
    return serving(own, pair=PairJob(own, folder, flags), **options)


def expect_caption(page, side, folder, photo):
    expect(words(page, side)).to_have_text(captioner.load(folder).caption(photo, 3).text)


def test_the_whole_click(visit, studio, outside, tiny_encoder, tmp_path):
    def app(**options):
        return app_with_job(studio, tmp_path / "pair", ["--data", "coco2014", *QUICK], **options)

    photo = made_up.shape_photo("red", "ring")
    with app() as first:
        click(page := visit(at=first.local_url), FOLD)
        line, start = part(page, "pair"), page.get_by_role("button", name="Get the real pair")
        expect(line).to_contain_text("stand-ins: ResNet-18 for VGG-19, and ResNet-50 for ResNet-101")
        expect(line).to_contain_text("GB")
        start.click()
        expect(line).to_contain_text("the stand-ins stay. Cannot fetch “timm/vgg19.tv_in1k”", **SLOW)
        expect(page.get_by_label("Left model")).to_have_value("baseline")

        for name in PAIR_ENCODERS:
            outside.hub.add(name, tiny_encoder)
        start.dblclick()
        page.get_by_role("button", name="Cancel").click()
        expect(start).to_be_visible()
        assert not (tmp_path / "pair/.wanted").exists()
        start.click()
        choose(page, photo)
        expect(words(page, "left")).to_be_visible()
        expect(line).to_contain_text("Step 5 of 7: scoring baseline", **SLOW)
        expect(line).to_contain_text("at this device's pace")
        for side, name in zip(("left", "right"), PAIR, strict=True):
            preview, menu = ModelFiles(tmp_path / "pair", name).latest_preview(), page.get_by_label(f"{side} model")
            label = f"still learning, val CIDEr {val_cider(load_checkpoint(preview)):.0f}"
            expect(menu).to_have_value(f"real-{name}")
            expect(menu.locator("option:checked")).to_contain_text(label)
            expect(line).to_contain_text(f"real-{name} is {label}")
            expect_caption(page, side, preview, photo)
        assert httpx.get(f"{first.local_url}page/setup").json()["left"] == "baseline"  # for a new visitor

    outside.test_photos.set()
    with app(server_port=first.server_port):  # The work goes on by itself, and the open page learns of its end.
        expect(line).to_contain_text("The real pair is finished", **SLOW)
        expect(line.get_by_role("button")).to_have_count(0)
        click(page, "Options")
        expect(page.get_by_label("Left model")).to_have_value("real-baseline")
        expect(page.get_by_label("Right model")).not_to_contain_text("still learning")
        scores = load_checkpoint(tmp_path / "pair/enhanced").scores["test"]
        assert scores.search.length_penalty == studio.about("enhanced").search.length_penalty > 0
        cider = scores.metrics["cider"]
        for fact in ("ResNet-101", f"CIDEr {cider:.1f} (9 test photos", "9 photos of MS-COCO"):
            expect(part(page, "facts").last).to_contain_text(fact)
        expect(part(page, "facts").last).not_to_contain_text("adapted")
        expect_caption(page, "right", tmp_path / "pair/enhanced", photo)
        expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)
        page.go_back()
        expect(page.get_by_label("Left model")).to_have_value("baseline")
        expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)
        if page.get_by_role("button", name=FOLD).get_attribute("aria-expanded") != "true":
            click(page, FOLD)
        expect(page.get_by_role("button", name="Show the real pair")).to_be_visible()
        click(page, "A decade of models")
        page.get_by_text("All the scores, and how they were measured").click()
        expect(view(page, "results").get_by_role("row", name="real-baseline").first).to_contain_text("VGG-19")

    with app() as later:
        page = visit(at=later.local_url)
        expect(page.get_by_label("Right model")).to_have_value("real-enhanced")
        expect(page.get_by_label("Right model").locator("option[value=enhanced]")).to_contain_text("ResNet-50")


def test_a_released_pair_opens_and_is_improved_under_the_open_page(visit, studio, shapes, tmp_path):
    for name in PAIR:
        shutil.copytree(RELEASED, tmp_path / name)
    flags = ["--data", str(shutil.copytree(shapes, tmp_path / "data")), "--stride", "32", *QUICK]
    with app_with_job(studio, tmp_path, flags) as app:
        click(page := visit(at=app.local_url), FOLD)
        expect(page.get_by_label("Left model")).to_have_value("real-baseline")
        expect_caption(page, "left", RELEASED, made_up.CAT)
        page.evaluate("window.notReloaded = true")
        page.get_by_role("button", name="Improve the real pair").click()
        expect(part(page, "pair")).to_contain_text("Improving the real pair")
        expect(part(page, "pair")).to_contain_text("The real pair is finished", **SLOW)
        expect(part(page, "pair").get_by_role("button")).to_have_count(0)
        assert load_checkpoint(tmp_path / "baseline").adapter is None
        expect_caption(page, "left", tmp_path / "baseline", made_up.CAT)
        assert page.evaluate("window.notReloaded")


def test_an_improvement_that_loses_is_explained_and_not_offered_again(visit, studio, tmp_path, monkeypatch):
    for name in PAIR:
        shutil.copytree(RELEASED, tmp_path / name)
    monkeypatch.setattr("demo.pair.job.sys", types.SimpleNamespace(executable="true"))  # It ends well, with no change.
    with app_with_job(studio, tmp_path, []) as app:
        click(page := visit("left=baseline&right=enhanced", at=app.local_url), FOLD)
        page.get_by_role("button", name="Improve the real pair").click()
        expect(part(page, "pair")).to_contain_text("the earlier model was kept")
        expect(page.get_by_label("Left model")).to_have_value("real-baseline")
        expect(part(page, "pair").get_by_role("button")).to_have_count(0)
    later = PairJob(Studio(dict(studio.models), judge=False), tmp_path).status
    assert (later.improvable, later.unbeaten) == (False, True)


def test_only_the_click_improves_a_released_pair(studio, tmp_path):
    for name in PAIR:
        shutil.copytree(RELEASED, tmp_path / name)
    (tmp_path / ".wanted").touch()  # That release could leave it behind.
    job = PairJob(Studio(dict(studio.models), judge=False), tmp_path)
    job.start()  # as --real-pair does
    job.resume()
    assert (job.status.state, job.status.improvable) == ("ready", True)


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
    click(page := visit(), FOLD)
    expect(part(page, "pair")).to_contain_text("These are stand-ins")
    expect(part(page, "pair").get_by_role("button")).to_have_count(0)
    answer = httpx.post(f"{address}page/pair/start", headers={"Origin": address.rstrip("/")})
    assert (answer.status_code, answer.json()["state"]) == (403, "absent")


def test_a_damaged_pair_is_named_and_the_stand_ins_stay(studio, tmp_path):
    for name in ("baseline", "enhanced"):
        shutil.copytree(RELEASED, tmp_path / name)
    (tmp_path / "enhanced/model.safetensors").write_bytes(b"cut")
    own = Studio(dict(studio.models), judge=False)
    assert "cut off or damaged" in PairJob(own, tmp_path).status.error and "real-baseline" not in own.names
