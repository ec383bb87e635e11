"""Long work stands aside, stops when nobody wants it, and is bounded by what it costs."""

import asyncio
import copy
import itertools
import json
import socket
import threading
import time

import httpx
import pytest
import torch
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from captioner import explain
from captioner.support.progress import before_pass
from demo import limits
from demo.server.memory import share_weights
from demo.server.queues import Queue
from demo.server.visitors import Visitor
from tests.demo.test_hub_views import ask
from tests.demo.test_server import upload
from tests.made_up import CAT

ONE, OTHER, THIRD = (Visitor(f"10.0.0.{at}") for at in range(3))


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", 0)


def passes_until(done, log, name, tokens=0):
    def work(progress):
        for _ in range(3000):
            before_pass.get()(tokens)
            log.append(name)
            if done.wait(0.01):
                return {"answer": name}

    return work


async def last_line(queue, visitor, work):
    return [line async for line in queue.run(visitor, work)][-1]


def test_long_work_lets_others_through_and_only_one_heavy_job_is_under_way():
    async def run():
        queue, done, log, heavy = Queue(), threading.Event(), [], limits.LIGHT_TOKENS + 1
        first = asyncio.create_task(last_line(queue, ONE, passes_until(done, log, "first", heavy)))
        while not log:
            await asyncio.sleep(0.01)
        second = asyncio.create_task(last_line(queue, OTHER, passes_until(done, log, "second", heavy)))
        for visitor in (THIRD, ONE, THIRD):
            assert await last_line(queue, visitor, lambda progress: {"answer": "short"}) == {"answer": "short"}
        assert not first.done()
        done.set()
        assert [await first, await second] == [{"answer": "first"}, {"answer": "second"}]
        assert [name for name, _ in itertools.groupby(log)] == ["first", "second"]

    asyncio.run(run())


def test_one_visitors_long_jobs_leave_room_and_all_stop_when_he_leaves():
    async def run():
        queue, log = Queue(), []
        jobs = [asyncio.create_task(last_line(queue, ONE, passes_until(threading.Event(), log, at))) for at in range(9)]
        while len(set(log)) < 2:
            await asyncio.sleep(0.01)
        assert await last_line(queue, OTHER, lambda progress: {"answer": "short"}) == {"answer": "short"}
        assert set(log) == {0, 1}
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        await asyncio.sleep(0)
        before = len(log)
        while queue._begun:
            await asyncio.sleep(0.01)
        assert len(log) <= before + 1

    asyncio.run(run())


@pytest.mark.parametrize("route", ["call", "run"])
def test_an_api_call_stops_when_its_caller_has_left(address, studio, monkeypatch, route):
    entered, stopped = threading.Event(), threading.Event()

    def endless(*arguments):
        entered.set()
        try:
            for _ in range(6000):
                before_pass.get()()
                time.sleep(0.01)
        except BaseException:
            stopped.set()
            raise

    monkeypatch.setattr(studio, "features", endless)
    url, body = httpx.URL(address), json.dumps({"data": [upload(address, CAT.read_bytes())]})
    if route == "call":
        event = httpx.post(f"{address}gradio_api/call/caption", json=json.loads(body)).json()["event_id"]
        request = f"GET /gradio_api/call/caption/{event} HTTP/1.1\r\nHost: x\r\n\r\n"
    else:
        head = f"Host: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        request = f"POST /gradio_api/run/caption HTTP/1.1\r\n{head}\r\n\r\n{body}"
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(request.encode())
        assert entered.wait(30) and not stopped.wait(1)
    assert stopped.wait(30)


def test_a_text_is_limited_by_its_tokens_on_the_page_and_in_the_api(address, studio):
    text = "猫 " * 300
    assert len(text) < limits.TEXT_LENGTH and studio.models["smolvlm"].vocabulary.count(text) > limits.TEXT_TOKENS
    for question, field in (("honest", "prompt"), ("read", "sentence")):
        answer = ask(address, question, model="smolvlm", **{field: text})
        assert answer["field"] == field and "this app allows 256" in answer["error"]
    with pytest.raises(AppError, match="this app allows 256"):
        Client(address, verbose=False).predict(handle_file(CAT), "smolvlm", prompt=text, api_name="/caption")


def test_a_pass_is_limited_by_all_its_beams(address, studio, monkeypatch):
    monkeypatch.setattr(limits, "PASS_TOKENS", 4 * len(studio.models["smolvlm"].decoder.prompt_tokens("Why?")) + 800)
    assert "answer" in ask(address, "caption", model="smolvlm", prompt="Why?", beam=1)
    assert "narrow the beam" in ask(address, "caption", model="smolvlm", prompt="Why? " * 20, beam=20)["error"]


def test_a_long_prompt_is_read_with_fewer_photos_at_once(studio):
    model, costs = studio.models["smolvlm"], []
    said = model.score(CAT, "a cat", prompt="a " * 120)
    reset = before_pass.set(lambda tokens=0: costs.append(tokens))
    try:
        explain.occlusion(model, CAT, said)
        explain.integrated_gradients(model, CAT, said, steps=2)
    finally:
        before_pass.reset(reset)
    length = len(model.decoder.prompt_tokens(said.prompt)) + len(said.tokens) - 1  # The last is only predicted.
    assert sorted(set(costs))[-2:] == [1000 // length * length, 16 * length]


def test_models_share_only_the_weights_that_are_equal():
    base = torch.nn.Linear(2, 2)
    (tuned := copy.deepcopy(base)).bias.data += 1
    share_weights(tuned, [base])
    assert tuned.weight.data_ptr() == base.weight.data_ptr() and torch.equal(tuned.bias, base.bias + 1)
