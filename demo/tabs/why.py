"""Why this word: its rivals, and what the model's layers did."""

from captioner.explain import look_inside
from demo.figures import as_json
from demo.figures.sentence import along_the_sentence, mesh_gates
from demo.questions import Answer, Question, Scene, caption_value, rivals_value, rounded


def inside(scene: Scene) -> Answer:
    found = look_inside(scene.model, scene.features, scene.caption)
    words, gates = found.caption.words, found.mesh_gates
    return {
        "caption": caption_value(found.caption),
        "rivals": rivals_value(found),
        "along": [as_json(figure) for figure in along_the_sentence(found.caption)],
        "heads": rounded(found.heads),
        "mesh": None if gates is None else as_json(mesh_gates(words, gates)),
        "memory": rounded(found.memory_share),
        "locality": rounded(found.locality),
    }


QUESTIONS = {"inside": Question(inside)}
