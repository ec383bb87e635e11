"""The options of a `Request` that have no control of their own reach the API and every view."""

from gradio_client import Client, handle_file
from playwright.sync_api import expect

from captioner.request import OPTIONS
from tests.made_up import CAT
from tests.running_app import open_tab, part, view, words


def test_steer_takes_them_all(address, studio):
    client = Client(address, verbose=False, analytics_enabled=False)
    arguments = client.view_api(return_format="dict")["named_endpoints"]["/steer"]["parameters"]
    assert [argument["parameter_name"] for argument in arguments] == ["image", "model", *OPTIONS]
    assert list(OPTIONS)[:5] == ["beam_width", "prefix", "require", "ban", "prompt"]
    answer = client.predict(handle_file(CAT), max_length=3, block_repeats=False, api_name="/steer")
    assert answer == studio.models["enhanced"].caption(CAT, max_length=3, block_repeats=False).to_dict()


def test_a_link_sets_them_for_every_view_and_they_stay_in_sight(visit, studio):
    page, model = visit("photo=cat&max_length=4"), studio.models["enhanced"]
    short = model.caption(CAT, 3, max_length=4).words
    for tab, name in (("Compare", "right"), ("Why", "why"), ("Steer", "steer")):
        open_tab(page, tab)
        expect(words(page, name).locator(".word")).to_have_text(short)
        expect(part(page, "options")).to_contain_text("max length 4")
    page.get_by_role("button", name="Leave them out").click()
    expect(words(page, "steer")).to_have_text(model.caption(CAT, 3).text)
    assert "max_length" not in page.url
    page.goto(page.url.replace("tab=steer", "max_length=many"))
    expect(view(page, "left")).to_contain_text("must be a whole number from 1 to 600, not 'many'")
