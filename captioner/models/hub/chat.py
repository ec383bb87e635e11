"""From a picture and a prompt to a vision-language model's inputs, by its own processor and chat template."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image

from captioner.encoders.transformers_networks import quietly
from captioner.models.hub.framing import Size
from captioner.support.errors import ModelError

PROMPT = "Provide a one-sentence caption for the provided image."
_TILING = "do_image_splitting", "crop_to_patches", "do_pan_and_scan"  # settings of image processors
Render = Callable[[str], str]


class Chat:
    """It needs no weights, so a model that it refuses is never downloaded."""

    def __init__(self, processor: Any, config: Any) -> None:
        self._processor, self.photo_token = processor, getattr(config, "image_token_id", None)
        if self.photo_token is None or not hasattr(processor, "image_processor"):
            raise ModelError("it does not read a photo as tokens in its prompt.")
        self._untiled = {name: False for name in _TILING if hasattr(processor.image_processor, name)}
        self.count = functools.lru_cache(256)(self._count)
        self._choose_render()
        self._check_photo_stands_alone()

    def inputs(self, image: Image.Image, prompt: str = PROMPT) -> dict[str, Any]:
        text, first = self.render(prompt), self._processor.tokenizer.bos_token
        marks = {"add_special_tokens": False} if first and text.startswith(first) else {}
        with quietly():
            inputs = self._processor(text=[text], images=[image], return_tensors="pt", **self._untiled, **marks)
        return {name: value for name, value in inputs.items() if name != "labels"}

    def _choose_render(self) -> None:
        faults = []
        for render in self._ways_to_render():
            self.render = render
            try:
                if PROMPT in (text := render(PROMPT)) and "'type':" not in text and self._count((64, 64)):
                    return
            except Exception as error:  # A template raises whatever its author chose.
                faults.append(error)
        if faults:
            raise ModelError(f"its processor cannot join a photo and a prompt: {faults[0]!s:.200}") from faults[0]
        raise ModelError("its chat template leaves out the photo or the prompt.")

    def _check_photo_stands_alone(self) -> None:
        """A photo is encoded once for all prompts."""
        inputs = self.inputs(Image.new("RGB", (64, 64)))
        if second := next((name for name in inputs if name.endswith("_input_ids")), None):
            raise ModelError(f"it encodes a photo anew for each prompt, which it also reads as {second}.")

    def _count(self, size: Size) -> int:
        """The tokens of a picture of that size."""
        return int((self.inputs(Image.new("RGB", size))["input_ids"] == self.photo_token).sum())

    def _ways_to_render(self) -> Iterator[Render]:
        mark = self._processor.tokenizer.convert_ids_to_tokens(self.photo_token)
        if not self._processor.chat_template:
            yield lambda prompt: prompt  # if the processor puts the photo in by itself
            yield lambda prompt: f"USER: {mark}\n{prompt} ASSISTANT:"
            return
        yield lambda prompt: self._turn([{"type": "image"}, {"type": "text", "text": prompt}])
        yield self._turn  # Some templates want one string.
        yield lambda prompt: self._turn(f"{mark}\n{prompt}")

    def _turn(self, content: object) -> str:
        turn = {"role": "user", "content": content}
        return self._processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)
