"""Your own sentence: how the model reads it, and how it scores against your references."""

from captioner import CaptionerError, OptionError
from captioner.explain import score_against
from demo.figures import as_json
from demo.figures.sentence import surprise_bars
from demo.limits import References, Text
from demo.questions import Answer, Context, Question, caption_value, marked_text


def read(context: Context, sentence: Text) -> Answer:
    model, caption = context.model, context.caption
    try:
        scored = model.score(context.features, sentence.strip() or caption, request=context.request)
    except CaptionerError as error:
        raise OptionError(error, option="sentence") from error
    named, lexicon = {entry.word for entry in scored.named}, model.namer and model.namer.lexicon
    rare = [word for word in dict.fromkeys(scored.words) if word not in model.vocabulary and word not in named]
    names = (
        [scored.words[mention.start : mention.stop] for mention in lexicon.mentions(scored.words)] if lexicon else []
    )
    return {
        "caption": caption_value(scored),
        "figure": as_json(surprise_bars(scored)),
        "mean": float(scored.surprise.mean()),
        "own": [marked_text(caption), float(caption.surprise.mean())],
        "unknown": [word for word in rare if not any(word in name for name in names)],
        "unoffered": [" ".join(name) for name in names if any(word in rare for word in name)],
    }


def scores(context: Context, sentence: Text, references: References) -> Answer:
    texts = {"Yours": sentence.strip(), "The model's": context.caption.text}
    try:
        return {"rows": [[who, text, score_against(text, references)] for who, text in texts.items() if text]}
    except CaptionerError as error:
        raise OptionError(error, option="references") from error


QUESTIONS = {"read": Question(read), "scores": Question(scores)}
