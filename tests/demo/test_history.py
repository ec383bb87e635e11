"""Back, Forward, reloads and restarts bring back the view that was there."""

import re

from playwright.sync_api import expect

from captioner import OptionError
from demo.studio import Studio
from tests.made_up import CAT, shape_photo
from tests.running_app import choose, click, enter, part, pick, serving, set_width, upload, view, words

SQUARE, LINK = shape_photo("green", "square"), "right=shapes-model"


def expect_the_square(page):
    expect(words(page, "right")).to_contain_text("a green square")
    expect(page.locator(".picker .error")).to_be_empty()


def test_ones_own_photo_outlasts_a_link_the_apis_page_and_a_change_of_theme(visit, address):
    choose(page := visit(LINK), SQUARE)
    page.goto(f"{address}?photo=cat&tab=why")
    expect(words(page, "why")).to_contain_text("cat")
    page.go_back()
    page.reload()
    expect_the_square(page)

    click(page, "About")
    page.get_by_role("link", name="The API").click()
    page.get_by_role("button", name="Use via API").click()
    expect(page.get_by_text("/steer").first).to_be_visible()
    page.go_back()
    expect_the_square(page)
    page.go_back()
    expect(page.get_by_role("button", name="Kingfisher")).to_have_attribute("aria-pressed", "true")
    page.go_forward()
    expect_the_square(page)
    click(page, "About")
    page.get_by_role("link", name="Dark").click()
    page.wait_for_url(re.compile("__theme=dark"))
    expect_the_square(page)
    expect(page.locator("html")).to_have_css("background-color", "rgb(12, 10, 9)")


def test_after_forget_back_says_so_and_the_photo_can_be_chosen_again(visit):
    choose(page := visit(LINK), SQUARE)
    set_width(page, 2)
    click(page, "About", "Forget what this browser keeps")
    expect(page.get_by_text("Forgotten.")).to_be_visible()
    expect(page.locator(".recent button")).to_have_count(0)
    page.go_back()
    expect(page.locator(".picker .error")).to_contain_text("has been forgotten")
    choose(page, SQUARE)
    expect_the_square(page)


def test_a_photo_that_another_tab_forgot_can_be_chosen_again(browser, address):
    with browser.new_context() as context:
        page, other = context.new_page(), context.new_page()
        for tab in (page, other):
            tab.goto(f"{address}?{LINK}")
        choose(page, SQUARE)
        click(other, "About", "Forget what this browser keeps")
        expect(other.get_by_text("Forgotten.")).to_be_visible()
        page.reload()
        expect(view(page, "right")).to_contain_text("choose it again")
        upload(page, SQUARE)
        expect_the_square(page)


def test_kept_photos_are_listed_and_one_chosen_while_the_server_is_away_is_kept(visit):
    page = visit(LINK)
    upload(page, shape_photo("red", "ring"), "ring.png")
    expect(words(page, "right")).to_contain_text("a red ring")
    page.route("**/page/photo*", lambda route: route.abort())
    upload(page, SQUARE, "square.png")
    expect(page.locator(".recent button")).to_have_count(2)
    page.reload()
    expect(page.get_by_text("out of reach")).to_be_visible()
    page.unroute("**/page/photo*")
    expect_the_square(page)
    page.locator(".recent").get_by_role("button", name="ring.png").click()
    expect(words(page, "right")).to_contain_text("a red ring")
    expect(page.locator(".recent button")).to_have_count(2)


def test_after_a_restart_with_another_model_its_label_changes_with_its_caption(visit, studio, tiny_model):
    with serving(Studio(dict(studio.models), judge=False)) as app:
        page, port = visit("photo=cat&left=tiny-nic", app.local_url), app.server_port
        click(page, "Options")
        expect(part(page, "facts").last).to_contain_text("10,646 photos")
    with serving(Studio({"baseline": tiny_model, "enhanced": tiny_model}, judge=False), server_port=port):
        set_width(page, 2)
        for side in ("left", "right"):
            expect(words(page, side)).to_have_text(tiny_model.caption(CAT, 2).text)
        expect(part(page, "facts").last).to_contain_text("240 photos")
        expect(page.get_by_label("Right model").locator("option:checked")).not_to_contain_text("ResNet-50")


def test_when_one_panel_fails_no_other_card_waits_for_it(visit, studio, tiny_model, monkeypatch):
    def refuse(*arguments, **options):
        raise OptionError("It is out of order.")

    monkeypatch.setattr(studio.models["tiny-nic"], "caption", refuse)
    own = Studio({"baseline": studio.models["tiny-nic"], "enhanced": tiny_model, "m2-open": tiny_model})
    monkeypatch.setattr(own, "loading_judge", lambda: None)
    with serving(own) as app:
        page = visit(at=app.local_url)
        click(page, "Judge captions")
        expect(view(page, "left")).to_contain_text("out of order")
        expect(view(page, "judge")).to_contain_text("needs the captions of both panels")
        expect(view(page, "named")).to_contain_text("on white")
        expect(page.locator("[data-phase=outdated]")).to_have_count(0)


def test_a_neighbour_holds_the_list_only_until_the_next_word_photo_or_reload(visit):
    page = visit("photo=cat&tab=why&ask=else")
    for leave in (
        words(page, "why").get_by_role("button", name="cat").first.click,
        page.reload,
        page.get_by_role("button", name="Coffee cup").click,
        lambda: pick(page, "baseline"),
    ):
        enter(page, "lookup", "pizza")
        expect(part(page, "neighbours")).to_contain_text("Nearest to “pizza”")
        part(page, "neighbours").get_by_role("button").first.click()
        leave()
        marked = words(page, "why").locator("[aria-current=true]")
        expect(part(page, "lookup")).to_have_value("")
        expect(part(page, "neighbours")).to_contain_text(f"Nearest to “{marked.inner_text()}”")


def test_an_idle_page_follows_a_restart_and_keeps_no_model_that_is_gone(visit, tiny_model, tiny_captioner):
    pair = {"baseline": tiny_model, "enhanced": tiny_model}
    with serving(Studio(pair | {"smolvlm-tuned": tiny_captioner("idefics3")[1]}, judge=False)) as app:
        page, port = visit("tab=results", app.local_url), app.server_port
        heading = view(page, "results").get_by_role("heading").first
        expect(heading).to_have_text("smolvlm-tuned writes the best captions")
        expect(view(page, "results")).to_contain_text("That goes by how often a caption is good English")
    with serving(Studio(pair, judge=False), server_port=port):
        expect(heading).to_contain_text("m2 has the highest CIDEr")
        expect(page.locator("#app")).not_to_contain_text("smolvlm-tuned")
        page.close()
