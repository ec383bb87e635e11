"""GIT, BLIP and VisionEncoderDecoder. They take no prompt, and their attention can be reached only by hooks."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.models.hub.family import Family, Prompt
from captioner.models.hub.passes import Pass, current
from captioner.support.errors import ModelError

_OUTPUTS = "o_proj", "c_proj", "out_proj", "output.dense"  # the layer that joins an attention module's heads


class Hooked(Family):
    attention: ClassVar[str]  # matches the names of the modules that attend to the photo

    def see(self, image: Image.Image) -> Tensor:
        return self._see(self.inputs(image)["pixel_values"])[0].float()

    def adopt(self) -> None:
        self.language.set_attn_implementation("eager")  # No other gives its weights.
        modules = [module for name, module in self.language.named_modules() if re.search(self.attention, f".{name}")]
        if not modules:
            raise ModelError("its language model has no attention that captioner can find.")
        for module in modules:
            parts = dict(module.named_modules())
            attending, joining = parts.get("self", module), next(parts[name] for name in _OUTPUTS if name in parts)
            attending.register_forward_pre_hook(self._before_attention, with_kwargs=True)
            attending.register_forward_hook(self._after_attention)
            joining.register_forward_pre_hook(self._before_joining)

    def _see(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def _before_attention(self, module: nn.Module, inputs: Any, options: dict[str, Any]) -> Any:
        return None

    def _after_attention(self, module: nn.Module, inputs: Any, outputs: Sequence[Tensor]) -> None:
        if (this := current.get()) is not None and this.watched:
            this.weights.append(self._on_photo(this, outputs[1][:, :, -this.watched :].detach()))

    def _on_photo(self, this: Pass, weights: Tensor) -> Tensor:
        return weights.index_select(-1, this.places)

    def _before_joining(self, module: nn.Module, inputs: Sequence[Tensor]) -> Tensor | None:
        if (this := current.get()) is None:
            return None
        factors, this.layer = self._head_factors(this), this.layer + 1
        if factors is None:
            return None
        return (inputs[0].unflatten(-1, (factors.shape[-1], -1)) * factors[..., None].to(inputs[0].dtype)).flatten(-2)

    def _head_factors(self, this: Pass) -> Tensor | None:
        """[heads], or [N, 1, heads]"""
        return None if this.kept_heads is None else this.kept_heads[this.layer]


class Git(Hooked):
    """The photo's tokens come first and all see each other. The text follows, with positions of its own."""

    design, year, attention = "GIT", 2022, r"^(?!\.image_encoder).*encoder\.layer\.\d+\.attention$"

    @property
    def language(self) -> Any:
        return self.network.git

    def new_cache(self) -> Any:
        from transformers import DynamicCache

        return DynamicCache()

    def read(self, photo: Tensor | None, prompt: Prompt, tokens: Tensor, done: int, cache: Any, kept: int) -> Tensor:
        this, places = current.get(), torch.arange(done + tokens.shape[1], device=tokens.device)
        assert this is not None
        hidden = torch.zeros_like(prompt.places, dtype=torch.bool) if this.hidden is None else this.hidden
        banned = torch.cat([hidden.expand(tokens.shape[1], -1), places > places[done:, None]], 1)
        rows = self.language.embeddings(input_ids=tokens, position_ids=places[None, done:])
        bias = rows.new_zeros(banned.shape).masked_fill(banned, torch.finfo(rows.dtype).min)
        if photo is not None:
            with dataclasses.replace(this, blind=None, watched=0, last_states=None).running():
                self.language.encoder(photo, attention_mask=bias[:1, : len(hidden)], cache=cache)
        states = self.language.encoder(rows, attention_mask=bias, cache=cache).last_hidden_state
        return self.network.output(states[:, -kept:])

    def _see(self, pixels: Tensor) -> Tensor:
        return self.language.visual_projection(self.language.image_encoder(pixels).last_hidden_state)

    def _before_attention(self, module: nn.Module, inputs: Any, options: dict[str, Any]) -> Any:
        if (this := current.get()) is None or this.blind is None:
            return None
        rows, bias, *others = inputs
        is_photo = torch.arange(bias.shape[-1], device=bias.device) < len(this.places)
        banned = is_photo & this.blind[this.layer, :, :, None, None]
        return (rows, torch.where(banned, torch.finfo(bias.dtype).min, bias), *others), options


class Crossing(Hooked):
    attention, crosses = r"\.(crossattention|encoder_attn)$", True

    def new_cache(self) -> Any:
        from transformers import DynamicCache, EncoderDecoderCache

        return EncoderDecoderCache(DynamicCache(), DynamicCache())

    def read(self, photo: Tensor | None, prompt: Prompt, tokens: Tensor, done: int, cache: Any, kept: int) -> Tensor:
        """BLIP heeds no mask over its photo, so hidden tokens are left out. Later steps find the others cached."""
        this = current.get()
        assert this is not None
        if photo is None:
            photo = torch.zeros(len(tokens), 1, 1, dtype=self.network.dtype, device=tokens.device)
        elif this.hidden is not None:
            photo = photo[:, ~this.hidden]
        options = {"cache": cache, "use_cache": True, "output_attentions": True}
        return self.language(input_ids=tokens, encoder_hidden_states=photo, **options).logits[:, -kept:]

    def _on_photo(self, this: Pass, weights: Tensor) -> Tensor:
        if this.hidden is None:
            return weights
        return weights.new_zeros(*weights.shape[:-1], len(this.hidden)).masked_scatter(~this.hidden, weights)

    def _head_factors(self, this: Pass) -> Tensor | None:
        """These heads read nothing but the photo, so a blind one is off."""
        kept = super()._head_factors(this)
        if this.blind is None:
            return kept
        return ~this.blind[this.layer, :, None] * (1 if kept is None else kept)


class Blip(Crossing):
    design, year = "BLIP", 2022

    @property
    def language(self) -> Any:
        return self.network.text_decoder

    @property
    def start(self) -> int:
        return self.language.config.bos_token_id

    @property
    def ends(self) -> list[int]:
        return [self.language.config.sep_token_id]

    def _see(self, pixels: Tensor) -> Tensor:
        return self.network.vision_model(pixel_values=pixels).last_hidden_state


class VisionEncoderDecoder(Crossing):
    design, year = "VisionEncoderDecoder", 2021

    @property
    def language(self) -> Any:
        return self.network.decoder

    @property
    def start(self) -> int:
        token = self.network.generation_config.decoder_start_token_id
        return super().start if token is None else token

    def _see(self, pixels: Tensor) -> Tensor:
        project = getattr(self.network, "enc_to_dec_proj", nn.Identity())
        return project(self.network.encoder(pixel_values=pixels).last_hidden_state)


# By a config's model_type.
OLDER: dict[str, type[Family]] = {"git": Git, "blip": Blip, "vision-encoder-decoder": VisionEncoderDecoder}
