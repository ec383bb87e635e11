"""Compare: each model's caption, and the judge's verdict on two."""

from captioner.explain.judging import load_judge
from demo.limits import References
from demo.questions import Answer, Context, Question, caption_value

_TOO_CLOSE = 2.0  # in the judge's log-odds; docs/models.md says why


def caption(context: Context) -> Answer:
    timed = context.timed
    encoding = f"encoder {1000 * timed.encoder_seconds:.0f} ms{' (reused)' if timed.reused else ''}"
    return {"caption": caption_value(timed.caption), "time": f"{encoding}, search {1000 * timed.search_seconds:.0f} ms"}


def verdict(context: Context, texts: tuple[References, References], models: tuple[str, str]) -> Answer:
    """On the very texts that the page shows."""
    judge = load_judge(context.studio.device)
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


QUESTIONS = {
    "caption": Question(caption, "compare"),
    "another caption": Question(caption),
    "named caption": Question(caption, "judge"),
    "verdict": Question(verdict, "judge"),
}
