"""The questions that the page asks. A file here answers the one of the same name in static/tabs/."""

from demo.tabs import (
    album,
    album_captions,
    album_files,
    causes,
    compare,
    honest,
    learn,
    origins,
    results,
    save,
    search,
    sentence,
    steer,
    why,
    words,
)

_MODULES = (
    compare,
    learn,
    origins,
    why,
    causes,
    words,
    honest,
    steer,
    sentence,
    search,
    album,
    album_captions,
    album_files,
    results,
    save,
)
QUESTIONS = {name: question for module in _MODULES for name, question in module.QUESTIONS.items()}
