"""What one panel of the Compare page shows, as plain data for static/player.js."""

import uuid
from typing import Any

import numpy as np

from captioner import Caption, Model
from captioner.labels import adapter_label, data_label, encoder_label, score_label, stand_in_label
from demo.studio import Timed

_MOST_BOXES = 3


def panel_value(name: str, model: Model, result: Timed, preview: str) -> dict[str, Any]:
    checkpoint, attention = model.checkpoint, result.caption.attention
    encoder = encoder_label(checkpoint)
    if result.caption.boxes is not None:
        encoder += f", {len(result.caption.boxes)} regions"
    elif attention is not None:
        encoder += f", {attention.shape[1]}×{attention.shape[2]} grid"
    stand_in = stand_in_label(checkpoint)
    in_pair = stand_in and checkpoint.config.name in ("baseline", "enhanced")
    encoding = f"encoder {1000 * result.encoder_seconds:.0f} ms{' (reused)' if result.reused else ''}"
    return result.caption.to_dict() | {
        "id": uuid.uuid4().hex,  # Gradio does not announce a value that equals the last.
        "model": name,
        "photo": preview,
        "attention": None if attention is None else attention.astype(float).round(5).tolist(),
        "outlines": _outlines(result.caption),
        "description": checkpoint.config.description,
        "facts": [
            ["Encoder", encoder],
            ["Trained on", data_label(checkpoint)],
            ["Score", score_label(checkpoint)],
            ["Time", f"{encoding}, search {1000 * result.search_seconds:.0f} ms"],
        ],
        "note": " ".join(filter(None, [adapter_label(checkpoint), stand_in])),
        "real_command": "make real-pair" if in_pair else None,
    }


def _outlines(caption: Caption) -> list[list[list[float]]] | None:
    """For each word, boxes to draw in place of its map, as left, top, right, bottom and strength.

    These are a detector's strongest regions, or the one cell that hard attention read.
    """
    if caption.boxes is not None and caption.box_attention is not None:
        return [
            [
                [*caption.boxes[at].tolist(), float(weights[at] / weights.max())]
                for at in np.argsort(-weights)[:_MOST_BOXES]
            ]
            for weights in caption.box_attention
        ]
    if caption.attention is None or not np.isin(caption.attention, (0, 1)).all():
        return None
    rows, columns = caption.attention.shape[1:]
    cells = (divmod(int(weights.argmax()), columns) for weights in caption.attention)
    return [[[column / columns, row / rows, (column + 1) / columns, (row + 1) / rows, 1.0]] for row, column in cells]
