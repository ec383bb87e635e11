"""The lab of docs/class.ipynb: solved, empty, and with typical wrong answers."""

import contextlib
import io
import re
import types

import nbformat
import pytest

from captioner import CaptionerError
from tests.made_up import ROOT

SOLVED, EMPTY = (nbformat.read(ROOT / "docs" / name, 4) for name in ("class-solutions.ipynb", "class.ipynb"))
CODE = {cell.id: cell for cell in SOLVED.cells if cell.cell_type == "code"}
CHECKS = [name for name in CODE if name.startswith("check-")]
# By check: the answer's cell, and then what is changed in its solution, what to, and what the check says.
WRONG = {
    "attention": (
        "attention",
        ("softmax(dim=1)", "softmax(dim=0)", "do not sum to 1"),
        ("torch.tanh(", "(", "Every word gets the same map"),
        (" + prior)", ")", "whatever `prior` is"),
        ("torch.tanh(", "torch.relu(", "differ from the model's"),
        ("(weights.unsqueeze(1) @ cells).squeeze(1)", "cells.mean(1)", "the context is not"),
    ),
    "greedy": (
        "greedy",
        ("while END not in tokens:", "for _ in range(30):", "a caption that has ended"),
        ("step(tokens).argmax()", "step(tokens[-1:]).argmax()", "never to end"),
        ("step(tokens).argmax()", "step(tokens).topk(2).indices[int(not tokens)]", "token 1 is not the likeliest"),
        ("return tokens", "return tokens[:-1]", "from its first word to END"),
        ("return tokens", "return baseline.vocabulary.decode(tokens)", "must return a list of whole numbers"),
    ),
    "beam": (
        "beam",
        ("total + log_prob", "log_prob", "a better caption was dropped"),
        ("max(finished)", "finished[0]", "a better caption was dropped"),
        ("topk(width)", "topk(1)", "a better caption was dropped"),
        ("[: width - len(finished)]", "[:width]", "keep its place in the beam"),
    ),
    "precision": (
        "precision",
        ("(said & allowed).total()", "sum(said[gram] for gram in said if gram in allowed)", "a repeated word"),
        ("allowed |=", "allowed +=", "add up their counts"),
        ("- n + 1", "- 1", "Do you take every n-gram"),
        ("max(said.total(), 1)", "said.total()", "failed with ZeroDivisionError"),
    ),
    "bad-caption": (
        "bad-caption",
        ("toilet", "field", "nothing false"),
        ("cow standing in a grassy toilet", "zebra standing in a grassy field", "it needs 80"),
    ),
    "decoder": (
        "decoder",
        ("weights, (hidden, memory)", "weights, state", "forgets every word but the last"),
        ("self.output(hidden),", "self.output(hidden).log_softmax(1),", "log-probabilities"),
        ("self.output(hidden),", "self.output(state[0]),", "a word late"),
        ("weights, (hidden, memory)", "None, (hidden, memory)", "no map to show"),
        ("(cells, state[0])", "(cells, self.start(cells)[0])", "the same for every word"),
    ),
    "trained": (
        "train",
        ("**SETTINGS", '**SETTINGS | {"epochs": 1, "limit": 6, "learning_rate": 1e-6}', "next to nothing"),
        ("**SETTINGS", '**SETTINGS | {"epochs": 1, "min_word_count": 48}', "it needs 30"),
        ('lab.train(Mine, DATA, "runs/mine", **SETTINGS)', "baseline", "a model that lab.train returned"),
    ),
    "variant": (
        "variant",
        ('lab.train(Mine, DATA, "runs/variant", **SETTINGS, doubly_stochastic=1)', "model", "do not differ"),
        ("**SETTINGS", '**SETTINGS | {"epochs": 1}', "differ in epochs and doubly_stochastic"),
    ),
    "interval": (
        "interval",
        ("np.percentile(draws.mean(axis=1),", "np.percentile(draws,", "how widely single photos vary"),
        ("[2.5, 97.5]", "[10, 90]", "too narrow"),
        ("draws.mean(axis=1)", "[np.random.permutation(differences).mean() for _ in draws]", "drawn twice"),
    ),
    "trace": (
        "trace",
        ("where.photo >= bits", "where.photo < bits", "Something else gives the word more bits"),
        ('"photo" if where.photo >= bits else said.words[earlier]', '"the model"', "is not in the chart"),
    ),
    "mend": (
        "mend",
        (".any(dim=1)", ".any().expand(len(tokens))", "in a beam without cue_token"),
        ("(tokens == cue_token)", "(tokens[:, -1:] == cue_token)", "at any place"),
        ("[has_cue, false_token]", "[has_cue, false_token:]", "other tokens than the false one"),
        ("    return log_probs\n", "", "must return a tensor"),
        ("= -torch.inf", "-= 1e-5", "still writes"),
    ),
}


@pytest.fixture(scope="module")
def run(shapes, tiny_encoder, tiny_captioner, tmp_path_factory):
    """Gives a function that runs a cell on tiny data, in a scratch folder."""
    settings = {"limit": 24, "epochs": 3, "batch_photos": 4, "warmup_steps": 0, "encoder": str(tiny_encoder)}
    parameters = {"DATA": shapes, "SETTINGS": settings, "LANGUAGE_MODEL": tiny_captioner("idefics3")[0]}
    folder = tmp_path_factory.mktemp("class")

    def run(cell, names, source=None):
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "code" and "platform" not in tags:
            with contextlib.chdir(folder):
                exec((source or cell.source).replace("position = 22", "position = 2"), names)  # A tiny model says less.
            names |= parameters if "parameters" in tags else {}

    return run


@pytest.fixture(scope="module")
def solved(run):
    """The solved copy's names, what it printed and what it displayed."""
    shown, printed = [], io.StringIO()
    names = {"display": shown.append}
    with contextlib.redirect_stdout(printed):
        for cell in SOLVED.cells:
            run(cell, names)
    names["app"].close()
    return types.SimpleNamespace(names=names, printed=printed.getvalue(), shown=shown)


def test_the_students_copy_is_made_from_the_solved_one():
    """If not, run `make class`."""
    from nbgrader.preprocessors import ClearSolutions  # It takes seconds, which collection would pay in each process.

    cleared, _ = ClearSolutions().preprocess(nbformat.from_dict(SOLVED), {})
    assert cleared.cells == EMPTY.cells and "SOLUTION" not in nbformat.writes(EMPTY)


def test_the_solved_copy_passes_every_check(solved):
    assert len(re.findall(r"^Passed: ", solved.printed, re.MULTILINE)) == len(CHECKS) == len(WRONG)
    assert "dog" in solved.shown[0].words and "The app is at http://127.0.0.1:" in solved.printed
    assert solved.names["low"] <= solved.names["differences"].mean() <= solved.names["high"]


def test_every_check_fails_on_the_empty_copy(run):
    names, failures = {"display": lambda value: None}, {}
    for cell in EMPTY.cells:
        try:
            run(cell, names)
        except Exception as error:
            failures[cell.id] = error
    assert failures.keys() >= set(CHECKS)
    without_a_model = [name for name in CHECKS if not isinstance(failures[name], CaptionerError)]
    assert without_a_model == ["check-trained", "check-variant"]
    assert "not written yet" in str(failures["check-attention"]) and "not written yet" in str(failures["train"])


@pytest.mark.parametrize(
    ("check", "cell", "right", "wrong", "message"),
    [(check, cell, *mistake) for check, (cell, *mistakes) in WRONG.items() for mistake in mistakes],
    ids=lambda value: value[:24],
)
def test_a_check_says_what_is_wrong(run, solved, check, cell, right, wrong, message):
    assert CODE[cell].source.count(right) == 1
    run(CODE[cell], names := dict(solved.names), CODE[cell].source.replace(right, wrong))
    with pytest.raises(CaptionerError, match=message):
        run(CODE[f"check-{check}"], names)
