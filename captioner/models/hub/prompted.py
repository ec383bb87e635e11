"""Any vision-language model that reads the photo as tokens in its prompt.

Each does things of its own at its top level, such as positions with three axes, or a photo whose tokens all see each
other. So it is called there, as `generate` calls it, and with the photo's kept features in place of its pixels.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from captioner.models.hub.chat import PROMPT, Chat
from captioner.models.hub.family import Family, Prompt
from captioner.models.hub.framing import Frame, FreeFrame, Size
from captioner.models.hub.layout import Layout, plain_layout, possible_layouts, proven_layout
from captioner.support.errors import ModelError

_TOWERS_OWN = "last_hidden_state", "hidden_states", "attentions"  # outputs that the language model does not read


class Prompted(Family):
    default_prompt = PROMPT

    def __init__(self, network: Any, processor: Any, tokenizer: Any) -> None:
        super().__init__(network, processor, tokenizer)
        self.chat = Chat(processor, network.config)
        holder = network.base_model if hasattr(network.base_model, "get_image_features") else network
        self._encode = holder.get_image_features
        self._for_the_tower = set(inspect.signature(self._encode).parameters)
        pixels = inspect.signature(network.forward).parameters.get("pixel_values")
        self._always_wants_a_photo = pixels is not None and pixels.default is pixels.empty
        self._example: Any = None  # one picture's outputs of the tower, and those of their fields that go by token

    @classmethod
    def check_processor(cls, processor: Any, config: Any) -> None:
        Chat(processor, config)

    @property
    def language(self) -> Any:
        return self.network.get_decoder()

    @property
    def start(self) -> int:
        """The prompt takes its place."""
        return self.ends[0]

    @property
    def is_spaced(self) -> bool:
        [tokens] = self.chat.inputs(Image.new("RGB", (64, 64)))["input_ids"]
        return not self.tokenizer.decode(tokens[-8:])[-1].isspace()

    @functools.cached_property
    def free_frame(self) -> FreeFrame | None:
        return FreeFrame.of(self.chat.count)

    def find_layout(self) -> tuple[Frame, Layout | None]:
        free = self.free_frame
        if free and (layout := proven_layout(self.see, free.size, lambda count: [plain_layout(count, free.size)])):
            return free, layout
        size = self.fixed_frame.size
        return self.fixed_frame, proven_layout(self.see, size, lambda count: list(possible_layouts(count, size)))

    def inputs(self, image: Image.Image, prompt: str = PROMPT) -> dict[str, Any]:
        return {name: self._placed(value) for name, value in self.chat.inputs(image, prompt).items()}

    def see(self, image: Image.Image) -> Tensor:
        """Some models read more of the photo in their first layers. Each token has all its parts, side by side."""
        inputs = self.inputs(image)
        count = int((inputs["input_ids"] == self.chat.photo_token).sum())
        output = self._encode(**{name: inputs[name] for name in self._for_the_tower & inputs.keys()}, return_dict=True)
        fields = {
            name: value
            for name, value in output.items()
            if name not in _TOWERS_OWN and {len(part) for part in _parts(value)} == {count}
        }
        if "pooler_output" not in fields:
            raise ModelError(f"its prompt has {count} tokens for a photo, and its vision tower gives another number.")
        self._example = self._example or (output, fields)
        return torch.cat(list(_parts(list(fields.values()))), -1).float()

    def adopt(self) -> None:
        from captioner.models.hub import attention  # It imports transformers.

        self.language.set_attn_implementation(attention.WATCHED)
        if self.language.config._attn_implementation != attention.WATCHED:
            raise ModelError("its language model does not use transformers' attention interface.")
        if (self.network.device.type, self.network.dtype) == ("cpu", torch.bfloat16):
            self.network.set_attn_implementation({"vision_config": attention.HEAD_BY_HEAD})

    def prompt(self, text: str | None, size: Size, count: int) -> Prompt:
        inputs = self.inputs(Image.new("RGB", size), text or PROMPT)
        tokens = inputs.pop("input_ids")
        # Left to itself, a model would keep its positions on its modules, which threads share.
        inputs["position_ids"] = self.network._prepare_position_ids_for_generation(tokens, dict(inputs))
        [places] = (tokens[0] == self.chat.photo_token).nonzero().T
        others = {name: value for name, value in inputs.items() if name not in self._for_the_tower}
        return Prompt(tokens[0], places, others)

    def new_cache(self) -> Any:
        from captioner.models.hub.cache import TraceableCache  # It imports transformers.

        return TraceableCache(config=self.network.config.get_text_config(decoder=True))

    def read(self, photo: Tensor | None, prompt: Prompt, tokens: Tensor, done: int, cache: Any, kept: int) -> Tensor:
        inputs = {name: _window(name, prompt, tokens, done) for name in prompt.inputs}
        if photo is not None:
            example, fields = self._example
            parts = iter(photo.split([part.shape[-1] for part in _parts(list(fields.values()))], -1))
            output = dataclasses.replace(
                example, **{name: _in_the_form_of(value, parts) for name, value in fields.items()}
            )
            inputs["mm_encoder_outputs"] = {"image": output}
        inputs = self.network.prepare_inputs_for_generation(
            tokens, cache=cache, use_cache=True, is_first_iteration=not done, logits_to_keep=kept, **inputs
        )
        if self._always_wants_a_photo:  # After the prompt there is no place for one, so any will do.
            inputs = {"pixel_values": None, "mm_encoder_outputs": {"image": self._example[0]}} | inputs
        return self.network(**inputs).logits[:, -kept:]


def _window(name: str, prompt: Prompt, tokens: Tensor, done: int) -> Any:
    """That input, for these tokens. Past its end, the prompt's last token is the pattern."""
    value, (rows, count), length = prompt.inputs[name], tokens.shape, len(prompt.tokens)
    if not isinstance(value, Tensor):
        return value
    if value.shape[-2:] != (1, length):
        return value.repeat(rows, *[1] * (value.ndim - 1))
    places = torch.arange(0 if name == "attention_mask" else done, done + count, device=tokens.device)
    within = places.clamp_max(length - 1)
    value = value[..., within] + (places - within) if name == "position_ids" else value[..., within]
    return value.expand(*value.shape[:-2], rows, -1)


def _parts(value: Any) -> Iterator[Tensor]:
    """[tokens, width] for each tensor in one photo's outputs."""
    if isinstance(value, Tensor) and value.ndim > 1:
        yield value.flatten(0, -2)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def _in_the_form_of(example: Any, parts: Iterator[Tensor]) -> Any:
    """The reverse of `_parts`, for N photos. Each part is [N, tokens, width]."""
    if isinstance(example, Tensor):
        return next(parts).reshape(-1, *example.shape[1:]) if example.ndim > 2 else next(parts).flatten(0, 1)
    if len(example) == 1 and isinstance(example[0], Tensor):  # a list of photos
        return [_in_the_form_of(example[0], iter([part[None]])) for part in next(parts)]
    return [_in_the_form_of(item, parts) for item in example]
