"""Each page's Python blocks run as one program, on the shipped models' real weights."""

import contextlib
import re

import pytest

from demo.studio import Studio, load_models
from tests.docs.manual import blocks, pages_with
from tests.running_app import serving

APP = "http://127.0.0.1:7860"


@pytest.mark.parametrize("page", pages_with("python"), ids=lambda page: page.name)
def test_the_python_examples_run_and_print_what_they_say(page, scratch, capsys):
    code = "".join(blocks(page, "python"))
    with contextlib.ExitStack() as stack:
        if APP in code:
            app = stack.enter_context(serving(Studio(load_models("baseline", "enhanced", []), judge=False)))
            code = code.replace(APP, app.local_url)
        exec(code, {})
    said = re.findall(r"^print\(.*?(?:  # (.*))?$", code, re.MULTILINE)  # A print without its comment fails.
    assert code.count("print(") == len(said) and capsys.readouterr().out.splitlines() == said
