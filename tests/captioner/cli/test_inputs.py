import io
import json
import os
import signal
import sys

import pytest

from captioner.cli import command
from tests.made_up import encoded, shape_photo

RING = shape_photo("red", "ring")


@pytest.fixture
def caption(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "é.jpg"):
        RING.save(name)
    return lambda *more: command.main(["caption", "--model", str(tiny_run), *more])


def names(printed):
    return [line.split("\t")[0] for line in printed.splitlines()]


def test_nothing_in_a_folder_is_skipped_in_silence_and_nothing_hangs(caption, tmp_path, monkeypatch, capsys):
    def scandir(path, original=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return original(path)

    (tmp_path / "b.HIF").write_bytes(encoded(RING, "HEIF"))
    for raw in ("a.CR3", "alone.NEF"):
        (tmp_path / raw).write_bytes(b"raw")
    os.mkfifo("pipe.jpg")
    os.mkdir("locked")
    monkeypatch.setattr(os, "scandir", scandir)
    assert caption(".") == 1
    out, err = capsys.readouterr()
    assert names(out) == ["a.jpg", "b.HIF", "é.jpg"]
    assert all(part in err for part in ("alone.NEF", "“pipe.jpg” is a pipe", "locked” cannot be read", "3 of 6"))


def test_a_pattern_that_the_shell_left_alone_is_expanded(caption, capsys):
    RING.save("[1].png")
    assert caption("*.jpg", "[1].png") == 0
    assert names(capsys.readouterr().out) == ["a.jpg", "é.jpg", "[1].png"]


def test_code_pages_on_the_way_in_and_out(caption, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é.jpg\r\n".encode("cp850")), "cp850"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1251"))
    assert caption("-") == command.main(["models"]) == 0
    sys.stdout.flush()
    assert written.getvalue().decode().startswith("é.jpg\t") and "×100" in written.getvalue().decode()


def test_ctrl_c_while_output_waits_still_closes_it(caption, monkeypatch):
    class FullPipe(io.StringIO):
        def write(self, text):
            if "a.jpg" in text:
                signal.raise_signal(signal.SIGINT)
            return super().write(text)

    monkeypatch.setattr(sys, "stdout", FullPipe())
    assert caption(".", "--format", "coco") == 130
    assert [entry["image_id"] for entry in json.loads(sys.stdout.getvalue())] == ["a.jpg"]
