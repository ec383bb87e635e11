"""The page never shows one thing under another's name, and loses nothing."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from demo.studio import Studio
from tests.made_up import CAT, shape_photo
from tests.running_app import (
    COFFEE,
    PHONE,
    as_file,
    choose,
    click,
    enter,
    expect_captions,
    held,
    open_tab,
    part,
    pick,
    serving,
    set_width,
    swipe,
    upload,
    view,
    words,
)

RINGS = [as_file(f"{colour}.png", shape_photo(colour, "ring")) for colour in ("red", "green", "blue")]


def dab(page, *places):
    """One stroke through these places, each from 0 to 1 across and down."""
    (easel := page.locator(".easel")).scroll_into_view_if_needed()
    box = easel.bounding_box()
    for at, (x, y) in enumerate(places):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if at == 0:
            page.mouse.down()
    page.mouse.up()


def fill_album(page):
    open_tab(page, "Album")
    pick(page, "shapes-model", "Album's model")
    page.locator("#album input[type=file]").set_input_files(RINGS)
    expect(part(page, "count")).to_have_text("3 photos.")


def test_after_a_restart_the_photo_and_the_album_are_still_the_visitors(visit, studio):
    photo = COFFEE.read_bytes() + b"mine"
    with serving(Studio(dict(studio.models), judge=False)) as app:
        page, port = visit(at=app.local_url), app.server_port
        choose(page, photo)
        fill_album(page)
        open_tab(page, "Compare")
    for folder in Path(os.environ["GRADIO_TEMP_DIR"]).glob("captioner-*/[!.]*"):
        shutil.rmtree(folder)
    set_width(page, 20)
    expect(page.get_by_text("out of reach")).to_be_in_viewport()
    with serving(Studio(dict(studio.models), judge=False), server_port=port):
        expect_captions(page, studio, photo, 20)
        open_tab(page, "Album")
        enter(page, "query", "a blue ring")
        expect(part(page, "gallery").locator("figure").first).to_contain_text(re.compile(r"%.*a blue ring.*blue\.png"))
        expect(page.get_by_text("out of reach")).to_be_hidden()


def test_a_reload_and_a_lost_connection_lose_nothing_until_one_button_forgets_it(visit, studio):
    page, photo = visit(), shape_photo("green", "square")
    choose(page, photo)
    fill_album(page)
    open_tab(page, "Steer")
    pick(page, "shapes-model")
    expect(words(page, "steer")).to_contain_text("a green square")
    page.context.set_offline(True)
    enter(page, "prefix", "a blue")
    dab(page, (0.3, 0.3))
    expect(page.get_by_text("out of reach")).to_be_visible()
    page.context.set_offline(False)
    expect(words(page, "steer")).to_contain_text("a blue")
    painted = page.locator(".easel").evaluate("canvas => canvas.toDataURL()")

    page.reload()
    expect(words(page, "steer")).to_contain_text("a blue")
    expect(part(page, "before")).to_contain_text("a green square")
    assert page.locator(".easel").evaluate("canvas => canvas.toDataURL()") == painted
    open_tab(page, "Album")
    expect(part(page, "gallery").locator("img[src^='data:']")).to_have_count(3)

    page.once("dialog", lambda dialog: dialog.accept())
    click(page, "About", "Forget what this browser keeps")
    expect(page.get_by_text("Forgotten.")).to_be_visible()
    page.reload()
    expect(words(page, "right")).to_contain_text("bird")
    count = """new Promise((done) => { indexedDB.open("captioner").onsuccess = ({target}) => {
      target.result.transaction("photos").objectStore("photos").count()
        .onsuccess = ({target}) => done(target.result) }})"""
    assert page.evaluate(count) == 0 and "png" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_tab_follows_the_photo_however_fast_it_was_left_and_opened(visit, studio):
    page = visit("photo=cat&tab=steer")
    page.evaluate("for (const tab of ['why', 'steer', 'album', 'steer']) document.getElementById(`${tab}-tab`).click()")
    page.get_by_role("button", name="Coffee cup").click()
    expect(words(page, "steer")).to_have_text(studio.models["enhanced"].caption(COFFEE).text)
    other = visit("photo=cat&tab=steer")
    expect(words(other, "steer")).to_have_text(studio.models["enhanced"].caption(CAT).text)


def test_what_is_outdated_is_dimmed_marked_and_cannot_be_saved(visit, studio, monkeypatch):
    page = visit()
    expect_captions(page, studio, CAT)
    with held(monkeypatch, studio, "caption"):
        set_width(page, 7)
        pick(page, "shapes-model", "Right model")
        expect(view(page, "right").locator(".status")).to_contain_text("Outdated")
        expect(view(page, "right").locator(".view-body")).to_have_css("opacity", "0.35")
        expect(page.get_by_role("button", name="Save")).to_be_disabled()
    expect(words(page, "right")).to_have_text(studio.models["shapes-model"].caption(CAT, 7).text)
    expect(page.get_by_role("button", name="Save")).to_be_enabled()


def test_an_answer_to_another_question_is_not_drawn(visit):
    page = visit()

    def swap(route):
        body = route.request.post_data_json
        route.continue_(post_data={"asked": body["asked"] | {"model": "shapes-model"}})

    page.route("**/page/ask", swap)
    set_width(page, 9)
    expect(view(page, "right")).to_contain_text("answered another question")
    expect(view(page, "right").locator(".strip")).to_be_hidden()


@pytest.mark.parametrize(
    ("tab", "field", "text", "result", "message"),
    [
        ("Why", "lookup", "zzyzx", "neighbours", "does not know the word “zzyzx”"),
        ("Steer", "sentence", "???", "summary", "1 to 599 words"),
        ("Steer", "prefix", "a zzyzx", "before", "does not know the word “zzyzx”"),
        ("Album", "query", "???", "gallery", "1 to 599 words"),
    ],
)
def test_on_a_phone_an_error_clears_the_result_and_stands_beside_its_cause(visit, tab, field, text, result, message):
    page = visit("model=shapes-model&ask=else", **PHONE)
    if tab == "Album":
        fill_album(page)
        enter(page, field, "a red ring")
    open_tab(page, tab)
    shown = part(page, result).locator(".badge:not(:empty)").first if tab == "Album" else part(page, result)
    expect(shown).to_be_visible()
    enter(page, field, text)
    error = page.locator(f"#{field}-error")
    expect(error).to_contain_text(message)
    expect(error).to_be_in_viewport()
    expect(error).not_to_contain_text("prefix")
    expect(shown).to_be_hidden()


def test_a_bad_files_error_comes_into_view(visit):
    page = visit("tab=steer", **PHONE)
    part(page, "references").scroll_into_view_if_needed()
    upload(page, b"text", "notes.txt")
    expect(page.get_by_text("“notes.txt” is not an image")).to_be_in_viewport()


@pytest.mark.parametrize(("ask", "name"), [("else", "tree"), ("where", "along"), ("else", "map")])
def test_a_swipe_over_a_figure_scrolls(visit, ask, name):
    page = visit(f"tab=why&ask={ask}&model=shapes-model", **PHONE)
    if name == "map":
        page.get_by_text("A map of the vocabulary").click()
    expect(page.locator("#why [data-phase=outdated]")).to_have_count(0)
    expect(part(page, name).locator("svg, button").first).to_be_attached()
    figure, touch = part(page, name), page.context.new_cdp_session(page)

    def swipe(across, down):
        figure.evaluate("node => (node.closest('.scroller') ?? node).scrollIntoView({block: 'center'})")
        scrolled = "node => [node.parentElement.scrollLeft, node.parentElement.scrollTop + scrollY]"
        before = figure.evaluate(scrolled)
        for step in range(12):
            kind = "touchStart" if step == 0 else "touchEnd" if step == 11 else "touchMove"
            points = [{"x": 250 + across * step, "y": 440 + down * step}] * (step < 11)
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return [abs(now - old) for now, old in zip(figure.evaluate(scrolled), before, strict=True)]

    if name == "tree":
        assert swipe(-15, 0)[0] > 50
    assert max(swipe(0, -15)[1], swipe(0, 15)[1]) > 50


def test_a_swipe_over_the_photo_scrolls_and_paints_only_when_asked_to(visit):
    page = visit("tab=why&model=shapes-model", **PHONE)
    swipe(page, part(page, "stage").locator("canvas"), 0, -12)
    expect(page.locator(".pointed")).to_have_count(0)
    part(page, "stage").locator("canvas").tap()
    expect(page.locator(".pointed")).to_have_count(1)
    open_tab(page, "Steer")
    expect(words(page, "steer")).to_be_visible()
    swipe(page, page.locator(".easel"), 0, -12)
    assert "paint=" not in page.url
    page.get_by_role("button", name="Paint with a finger").click()
    swipe(page, page.locator(".easel"), 0, -8)
    expect(page.locator(".easel")).to_have_accessible_name(re.compile("cells count"))


def test_every_painted_patch_counts_and_is_outlined(visit):
    page = visit("tab=steer&model=shapes-model")
    choose(page, shape_photo("red", "square"))
    expect(words(page, "steer")).to_be_visible()
    dab(page, (0.01, 1 / 14), (0.99, 1 / 14))
    expect(page.locator(".easel")).to_have_accessible_name(re.compile(" 7 cells count"))
    dab(page, (5 / 7, 5 / 7))
    expect(page.locator(".easel")).to_have_accessible_name(re.compile(" 11 cells count"))


def test_painting_steers(visit):
    page, photo = visit("tab=steer&model=shapes-model"), shape_photo("red", "square", 5, 70, 80)
    photo.paste(shape_photo("blue", "square", 140, 70, 80).crop((112, 0, 224, 224)), (112, 0))
    choose(page, photo)
    expect(words(page, "steer")).to_contain_text("on white")
    for across in (0.06, 0.19, 0.32):
        dab(page, (across, 0.2), (across, 0.8))
    expect(words(page, "steer")).to_contain_text("red")
    pick(page, "hide", "Where I paint")
    expect(words(page, "steer")).to_contain_text("blue")
    pick(page, "erase", "Where I paint")
    expect(part(page, "use-note")).to_contain_text("turn grey")
    expect(words(page, "steer")).not_to_contain_text("red")


def test_a_field_shows_how_it_was_read(visit):
    page = visit("photo=cat&tab=steer")
    enter(page, "ban", "Cat; fence")
    expect(part(page, "ban-read")).to_have_text("Read as “cat”, “fence”, “cats”.")
    expect(words(page, "steer")).not_to_have_text(re.compile(r"\bcats?\b"))
    for word in words(page, "steer").get_by_role("button").all():
        word.click()
        expect(part(page, "rivals")).not_to_have_text(re.compile(r"\bcats?\b"))
    enter(page, "ban", "cat fence")
    expect(part(page, "ban-read")).to_have_text(re.compile("“cat fence”. Words with no comma"))


def test_a_link_opens_the_same_view_and_back_works(visit, studio):
    page = visit("photo=coffee&left=tiny-lstnet&right=hard&beam=7&tab=steer")
    enter(page, "require", "spoon")
    dab(page, (0.5, 0.5))
    expect(page.locator(".easel")).to_have_accessible_name(re.compile("cells count"))
    steered = words(page, "steer").inner_text()
    assert "spoon" in steered
    expect(words(visit(page.url.partition("?")[2]), "steer")).to_have_text(steered)

    choose(page, shape_photo("red", "ring"))
    expect(part(page, "require")).to_have_value("")
    expect(visit(page.url.partition("?")[2]).locator(".picker .error")).to_contain_text("someone's own photo")
    open_tab(page, "Compare")
    expect(page.get_by_label("Left model")).to_have_value("tiny-lstnet")
    page.go_back()
    page.go_back()
    expect(words(page, "steer")).to_have_text(steered)


def test_a_private_spaces_token_is_never_copied_and_a_reload_with_one_keeps_the_view(visit, address):
    page = visit()
    page.add_init_script("window.posted = []; window.parent = { postMessage: (message) => posted.push(message) }")
    page.goto(f"{address}?photo=cat&__sign=secret&__theme=light")
    choose(page, shape_photo("green", "square"))
    pick(page, "shapes-model", "Right model")
    expect(words(page, "right")).to_contain_text("a green square")
    link = "?__theme=light&photo=your-own&right=shapes-model"
    posted, entries = page.evaluate("[posted, navigation.entries().map(({ url }) => url)]")
    assert page.url == address + link and [one for one in posted if "queryString" in one][-1] == {"queryString": link}
    assert f"{address}?__theme=light&photo=cat" in entries and "secret" not in str([posted, entries])

    page.goto(
        f"{address}?photo=your-own&right=shapes-model&__sign=renewed&__theme=light"
    )  # as the Space's page reloads
    expect(words(page, "right")).to_contain_text("a green square")
    expect(page.get_by_text("someone's own photo")).to_be_hidden()
    assert page.url == address + link


def test_what_a_link_cannot_have_is_named(visit, studio):
    page = visit("photo=cat&left=<b>gone&beam=2.5&tab=constructor")
    expect(page.locator(".picker .error")).to_have_text(re.compile("left “<b>gone”.*beam “2.5”.*tab “constructor”"))
    expect_captions(page, studio, CAT)
