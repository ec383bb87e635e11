"""What one panel of the Compare page shows, as plain data for static/player.js."""

import uuid
from typing import Any

from captioner import Model
from captioner.checkpoint.labels import adapter_label, data_label, encoder_label, score_label, stand_in_label
from demo.studio import Timed
from demo.views import caption_value


def panel_value(name: str, model: Model, result: Timed, preview: str | None = None) -> dict[str, Any]:
    """The page passes no `preview`. Its photo is a prop of its own, which is sent only when it changes."""
    checkpoint, attention = model.checkpoint, result.caption.attention
    encoder = encoder_label(checkpoint)
    if result.caption.boxes is not None:
        encoder += f", {len(result.caption.boxes)} regions"
    elif attention is not None:
        encoder += f", {attention.shape[1]}×{attention.shape[2]} grid"
    stand_in = stand_in_label(checkpoint)
    in_pair = stand_in and checkpoint.config.name in ("baseline", "enhanced")
    encoding = f"encoder {1000 * result.encoder_seconds:.0f} ms{' (reused)' if result.reused else ''}"
    return caption_value(result.caption) | {
        "id": uuid.uuid4().hex,  # Gradio does not announce a value that equals the last.
        "model": name,
        **({} if preview is None else {"photo": preview}),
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
