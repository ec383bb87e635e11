"""Compare: each model's caption, the judge's verdict on two, and the numbers behind the diagram."""

from captioner.explain import look_inside
from captioner.explain.judging import load_judge
from demo.limits import References
from demo.questions import Answer, Context, Question, caption_value, rivals_value, rounded

_TOO_CLOSE = 2.0  # in the judge's log-odds; docs/models.md says why
_NUMBERS_SHOWN = 32


def caption(context: Context) -> Answer:
    timed = context.timed
    encoding = f"encoder {1000 * timed.encoder_seconds:.0f} ms{' (reused)' if timed.reused else ''}"
    return {"caption": caption_value(timed.caption), "time": f"{encoding}, search {1000 * timed.search_seconds:.0f} ms"}


def verdict(context: Context, texts: tuple[References, References], models: tuple[str, str]) -> Answer:
    """On the very texts that the page shows."""
    judge = load_judge("cpu")
    pooled = judge.pooled(context.studio.features(context.path, context.studio.judge_model))
    verdicts = {side: judge.verdict(pooled, text) for side, text in zip(("left", "right"), texts, strict=True)}
    gap = verdicts["left"].score - verdicts["right"].score
    loaded = {name: context.studio.model(name) for name in models}
    favoured = [name for name, model in loaded.items() if model.encoder is judge.encoder or model.about.names_things]
    return {
        **verdicts,
        "better": None if abs(gap) < _TOO_CLOSE else "left" if gap > 0 else "right",
        "favoured": favoured,
    }


def flow(context: Context) -> Answer:
    inside = look_inside(context.model, context.features, context.caption)
    rows, columns, width = context.features.cells.shape
    return {
        "caption": caption_value(context.caption),
        "grid": {"rows": rows, "columns": columns, "width": width, "regions": context.features.boxes is not None},
        "contexts": None if inside.contexts is None else rounded(inside.contexts[:, :_NUMBERS_SHOWN]),
        "length": None if inside.contexts is None else inside.contexts.shape[1],
        "rivals": rivals_value(inside),
    }


QUESTIONS = {
    "caption": Question(caption, "compare"),
    "another caption": Question(caption),
    "named caption": Question(caption, "judge"),
    "verdict": Question(verdict, "judge"),
    "flow": Question(flow),
}
