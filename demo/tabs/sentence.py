"""Your own sentence: how the model reads it, and how it scores against your references."""

from captioner.explain import score_against
from demo.figures import as_json
from demo.figures.sentence import surprise_bars
from demo.limits import References, Text
from demo.views import Answer, Scene, Tab, caption_value


def read(scene: Scene, sentence: Text) -> Answer:
    model = scene.model
    scored = model.score(scene.features, sentence.strip() or scene.caption)
    named = {one.word for one in scored.named}
    return {
        "caption": caption_value(scored),
        "figure": as_json(surprise_bars(scored)),
        "mean": float(scored.surprise.mean()),
        "own": [scene.caption.text, float(scene.caption.surprise.mean())],
        "unknown": [word for word in dict.fromkeys(scored.words) if word not in model.vocabulary and word not in named],
    }


def judge(scene: Scene, sentence: Text, references: References) -> Answer:
    texts = {"Yours": sentence.strip(), "The model's": scene.caption.text} if references.strip() else {}
    return {"rows": [[who, text, score_against(text, references)] for who, text in texts.items() if text]}


TAB = Tab(
    "sentence",
    "Your sentence",
    "Type a caption, true or false. A tall bar is a word that the model did not expect from this photo.",
    {"read": read, "judge": judge},
)
