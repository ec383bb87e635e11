"""Where did this word come from? The photo or the text, when it was decided, and what the photo's places hold."""

import weakref

from pydantic import NonNegativeInt

from captioner import Caption, explain
from captioner.explain.cells import CELLS_NOTE
from captioner.explain.layers import BLINDFOLD_NOTE, LENS_NOTE
from captioner.explain.origins import SOURCES_NOTE
from demo.figures import shown
from demo.questions import Answer, Context, Question, marked_word, rounded

_gains = weakref.WeakKeyDictionary[Caption, list[float]]()  # while the studio keeps the caption
_TOLD_BEFOREHAND = " What this model is told of the photo before its first layer, such as a name, stays."


def gain(context: Context) -> Answer:
    if (caption := context.caption) not in _gains:
        _gains[caption] = rounded(
            explain.photo_gain(context.model, context.features, caption, progress=context.progress)
        )
    return {"gains": _gains[caption]}


def sources(context: Context, word: NonNegativeInt | None) -> Answer:
    at = marked_word(context.caption, word)
    where = explain.sources(context.model, context.features, context.caption, at, gains=gain(context)["gains"])
    return {
        "position": at,
        "word": where.words[at],
        "summary": where.summary,
        "photo": where.photo,
        "earlier": [(position, where.words[position], bits) for position, bits in where.earlier],
        "prompt": where.prompt,
        "note": SOURCES_NOTE,
    }


def layers(context: Context, word: NonNegativeInt | None) -> Answer:
    of_word = context.model, context.features, context.caption, marked_word(context.caption, word)
    about, lens = context.model.about, explain.lens(*of_word)
    return {
        "word": lens.word,
        "lens": lens.probabilities.tolist(),
        "leaders": list(map(shown, lens.leaders)),
        "blindfold": None if "blindfold" in about.lacks else explain.blindfold(*of_word).tolist(),
        "notes": [LENS_NOTE, about.lacks.get("blindfold", BLINDFOLD_NOTE + _TOLD_BEFOREHAND * about.names_things)],
    }


def cells(context: Context) -> Answer:
    return {"words": explain.cell_words(context.model, context.features, context.progress).sure(), "note": CELLS_NOTE}


QUESTIONS = {
    "gain": Question(gain, "slow"),
    **{answer.__name__: Question(answer) for answer in (sources, layers, cells)},
}
