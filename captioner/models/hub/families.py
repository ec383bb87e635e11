"""All that differs between the families: how each network sees a photo, and how it reads that with its text.

Shapes: N sequences, T tokens, and n photo tokens of width D. Those are the cells row by row, behind any class token.
"""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.support.errors import ModelError

PROMPT = "Provide a one-sentence caption for the provided image."


class Family(nn.Module, abc.ABC):
    design: ClassVar[str]
    year: ClassVar[int]
    network_class: ClassVar[str]  # in transformers
    attention: ClassVar[str]  # matches the names of the modules that attend to the photo
    crosses: ClassVar[bool] = False  # It reads the photo by cross-attention.
    prompt: ClassVar[str | None] = None  # the default, if it takes one

    def __init__(self, network: Any, processor: Any, tokenizer: Any) -> None:
        super().__init__()
        self.network, self.processor, self.tokenizer = network, processor, tokenizer

    @property
    @abc.abstractmethod
    def language(self) -> Any:
        """The part that writes."""

    @property
    def start(self) -> int:
        return self.network.generation_config.bos_token_id

    @property
    def ends(self) -> list[int]:
        stated = (
            self.network.generation_config.eos_token_id,
            self.language.config.eos_token_id,
            self.tokenizer.eos_token_id,
        )
        if (first := next((token for token in stated if token is not None), None)) is None:
            raise ModelError("it names no token that ends a text.")
        return list(first) if isinstance(first, Sequence) else [first]

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        """The whole photo, squashed, where the processor would crop or pad it."""
        processor, options = getattr(self.processor, "image_processor", self.processor), dict[str, Any]()
        if getattr(processor, "do_center_crop", False):
            options = {"size": dict(processor.crop_size), "do_center_crop": False}
        elif side := dict(processor.size).get("shortest_edge"):
            options = {"size": {"height": side, "width": side}}
        options |= {"do_pad": False} if options and getattr(processor, "do_pad", False) else {}
        return processor(images=list(images), return_tensors="pt", **options)

    @abc.abstractmethod
    def see(self, pixels: Tensor) -> Tensor:
        """[N, n, D], as the language part reads them."""

    @abc.abstractmethod
    def read(
        self, photo: Tensor, visible: Tensor, prompt: Sequence[int], tokens: Tensor, done: int, cache: Any
    ) -> Tensor:
        """Logits [N, T, V] for tokens [N, T] that follow `done` others. Only where visible [n] is the photo read."""

    def prompt_tokens(self, prompt: str) -> tuple[int, ...]:
        """Of a family that takes one, with the photo's tokens in their place."""
        raise NotImplementedError

    def first_key(self, prompt: Sequence[int]) -> int:
        """Where the photo's tokens begin, among all that the language part attends to."""
        return 0


class Prompted(Family):
    """The photo's tokens stand in the prompt of a language model."""

    attention, prompt = r"\.self_attn$", PROMPT

    def __init__(self, network: Any, processor: Any, tokenizer: Any) -> None:
        super().__init__(network, processor, tokenizer)
        self._photo_token, plain = network.config.image_token_id, self._plain_tokens(PROMPT)
        [whole] = processor(
            text=self.render(PROMPT), images=[Image.new("RGB", (64, 64))], **self._options(self.render(PROMPT))
        )["input_ids"]
        at = plain.index(self._photo_token)
        self._photo_tokens = list(map(int, whole[at : at + len(whole) - len(plain) + 1]))  # with any marks around them

    @property
    def start(self) -> int:
        """`read` puts the prompt in its place."""
        return self.ends[0]

    def render(self, prompt: str) -> str:
        if not self.processor.chat_template:
            return (
                f"USER: {self.tokenizer.convert_ids_to_tokens(self.network.config.image_token_id)}\n{prompt} ASSISTANT:"
            )
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
        return self.processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)

    def prompt_tokens(self, prompt: str) -> tuple[int, ...]:
        at = (plain := self._plain_tokens(prompt)).index(self._photo_token)
        return *plain[:at], *self._photo_tokens, *plain[at + 1 :]

    def first_key(self, prompt: Sequence[int]) -> int:
        return prompt.index(self._photo_token)

    def read(
        self, photo: Tensor, visible: Tensor, prompt: Sequence[int], tokens: Tensor, done: int, cache: Any
    ) -> Tensor:
        embed, first, last = self.language.get_input_embeddings(), self.first_key(prompt), tokens.shape[1]
        rows = embed(tokens)
        if not done:
            text = embed(tokens.new_tensor(prompt)).expand(len(tokens), -1, -1)
            rows = torch.cat([text[:, :first], photo, text[:, first + len(visible) :], rows[:, 1:]], 1)
        mask = visible.new_ones(len(tokens), len(prompt) - 1 + done + last)
        mask[:, first : first + len(visible)] = visible
        hidden = self.language(inputs_embeds=rows, attention_mask=mask, cache=cache, use_cache=True).last_hidden_state
        return self.network.lm_head(hidden[:, -last:])

    def _plain_tokens(self, prompt: str) -> list[int]:
        return self.tokenizer.encode(text := self.render(prompt), add_special_tokens=self._needs_marks(text))

    def _options(self, text: str) -> dict[str, Any]:
        return {"add_special_tokens": self._needs_marks(text)}

    def _needs_marks(self, text: str) -> bool:
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))


class Idefics3(Prompted):
    design, year, network_class = "Idefics3", 2024, "Idefics3ForConditionalGeneration"

    def __init__(self, network: Any, processor: Any, tokenizer: Any) -> None:
        from transformers import AttentionInterface

        super().__init__(network, processor, tokenizer)
        if (network.device.type, network.dtype) == ("cpu", torch.bfloat16):
            AttentionInterface.register("head_by_head", _attend_head_by_head)
            network.model.vision_model.set_attn_implementation("head_by_head")

    @property
    def language(self) -> Any:
        return self.network.model.text_model

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        batch = self.processor.image_processor(
            [[image] for image in images], do_image_splitting=False, return_tensors="pt"
        )
        return {"pixel_values": batch["pixel_values"][:, 0]}

    def see(self, pixels: Tensor) -> Tensor:
        return self.network.model.connector(self.network.model.vision_model(pixels).last_hidden_state)

    def _options(self, text: str) -> dict[str, Any]:
        return super()._options(text) | {"do_image_splitting": False}


def _attend_head_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    """On 1,024 patches in bf16, a CPU's plain products take under half the time of torch's fused attention."""
    heads = zip(*(part.flatten(0, 1).contiguous() for part in (query * scaling, key, value)), strict=True)
    mixed = torch.stack([(queries @ keys.T).softmax(-1) @ values for queries, keys, values in heads])
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2), None


class Llava(Prompted):
    design, year, network_class = "LLaVA", 2023, "LlavaForConditionalGeneration"

    @property
    def language(self) -> Any:
        return self.network.model.language_model

    def see(self, pixels: Tensor) -> Tensor:
        return torch.stack(list(self.network.model.get_image_features(pixels, return_dict=True).pooler_output))


class Git(Family):
    """The photo's tokens come first and all see each other. The text follows, with positions of its own."""

    design, year, network_class, attention = "GIT", 2022, "GitForCausalLM", r"encoder\.layer\.\d+\.attention$"

    @property
    def language(self) -> Any:
        return self.network.git

    def see(self, pixels: Tensor) -> Tensor:
        return self.language.visual_projection(self.language.image_encoder(pixels).last_hidden_state)

    def read(
        self, photo: Tensor, visible: Tensor, prompt: Sequence[int], tokens: Tensor, done: int, cache: Any
    ) -> Tensor:
        places = torch.arange(done + tokens.shape[1], device=tokens.device)
        allowed = torch.cat([visible.expand(tokens.shape[1], -1), places <= places[done:, None]], 1)
        bias = photo.new_zeros(allowed.shape).masked_fill(~allowed, torch.finfo(photo.dtype).min)
        if not done:
            self.language.encoder(photo, attention_mask=bias[:1, : len(visible)], cache=cache)
        rows = self.language.embeddings(input_ids=tokens, position_ids=places[None, done:])
        return self.network.output(self.language.encoder(rows, attention_mask=bias, cache=cache).last_hidden_state)


class Crossing(Family):
    attention, crosses = r"\.(crossattention|encoder_attn)$", True

    def read(
        self, photo: Tensor, visible: Tensor, prompt: Sequence[int], tokens: Tensor, done: int, cache: Any
    ) -> Tensor:
        """BLIP heeds no mask over its photo, so hidden tokens are left out. Later steps find the others cached."""
        seen = {"encoder_hidden_states": photo if done else photo[:, visible]}
        return self.language(input_ids=tokens, cache=cache, use_cache=True, output_attentions=True, **seen).logits


class Blip(Crossing):
    design, year, network_class = "BLIP", 2022, "BlipForConditionalGeneration"

    @property
    def language(self) -> Any:
        return self.network.text_decoder

    @property
    def start(self) -> int:
        return self.language.config.bos_token_id

    @property
    def ends(self) -> list[int]:
        return [self.language.config.sep_token_id]

    def see(self, pixels: Tensor) -> Tensor:
        return self.network.vision_model(pixel_values=pixels).last_hidden_state


class VisionEncoderDecoder(Crossing):
    design, year, network_class = "VisionEncoderDecoder", 2021, "VisionEncoderDecoderModel"

    @property
    def language(self) -> Any:
        return self.network.decoder

    @property
    def start(self) -> int:
        token = self.network.generation_config.decoder_start_token_id
        return super().start if token is None else token

    def see(self, pixels: Tensor) -> Tensor:
        project = getattr(self.network, "enc_to_dec_proj", nn.Identity())
        return project(self.network.encoder(pixel_values=pixels).last_hidden_state)


# By a config's model_type. A repo can choose among these classes, and name no other code.
FAMILIES: dict[str, type[Family]] = {
    "idefics3": Idefics3,
    "llava": Llava,
    "git": Git,
    "blip": Blip,
    "vision-encoder-decoder": VisionEncoderDecoder,
}
