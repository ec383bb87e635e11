"""The model card: a checkpoint's README, written from the checkpoint alone."""

from pathlib import Path

from captioner.checkpoint import CARD, Checkpoint
from captioner.files import write_atomically
from captioner.labels import adapter_label, data_label, score_label, stand_in_label


def write_card(checkpoint: Checkpoint, folder: Path) -> None:
    config = checkpoint.config
    parameters = sum(parameter.numel() for parameter in checkpoint.decoder.parameters())
    notes = " ".join(filter(None, [stand_in_label(checkpoint), adapter_label(checkpoint)]))
    text = f"""\
---
pipeline_tag: image-to-text
library_name: captioner
tags: [image-captioning]
---

# {config.name}

{config.description}.

| | |
|---|---|
| Encoder | `{config.encoder.name}`, {"fine-tuned" if config.encoder.tuned else "frozen"}. {notes} |
| Decoder | {checkpoint.decoder.architecture}, {parameters:,} parameters, {len(checkpoint.vocabulary.words):,} words |
| Trained on | {data_label(checkpoint)}, with {config.data.captions:,} captions. {config.data.terms} |
| Scores ×100 | {score_label(checkpoint)} |

`config.json` holds the whole recipe, `scores.json` every score and `history.json` the learning curves.

```python
import captioner

print(captioner.load("path/to/this/folder").caption("photo.jpg").text)
```

Captions can be wrong. The model knows only the words and scenes of its training data and repeats that data's
biases, such as guessing a person's gender from the setting. Attention shows where it read features, which is not
proof of why it chose a word.
"""
    write_atomically(folder / CARD, text.encode())
