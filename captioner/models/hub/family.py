"""What the encoder and the decoder ask of a Hub captioner's network.

Shapes: N sequences, T tokens, and n tokens of a photo with width D.
"""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.models.hub.framing import FixedFrame, Frame, FreeFrame, Size
from captioner.models.hub.layout import Layout, possible_layouts
from captioner.support.errors import ModelError


@dataclasses.dataclass(frozen=True, eq=False)
class Prompt:
    """All that a network reads before it writes."""

    tokens: Tensor  # [P]
    places: Tensor  # [n]: where the photo's tokens stand among all that attention can read
    inputs: dict[str, Tensor] = dataclasses.field(default_factory=dict)  # what else the network wants with them

    @property
    def photo_end(self) -> int:
        """The place after the photo's last token."""
        return int(self.places[-1]) + 1


class Family(nn.Module, abc.ABC):
    """Until `adopt` is called, the network computes as transformers made it."""

    design: ClassVar[str | None] = None  # Else it is called after its config's class.
    year: ClassVar[int | None] = None
    crosses: ClassVar[bool] = False  # It reads the photo by cross-attention.
    default_prompt: ClassVar[str | None] = None  # if it takes one

    def __init__(self, network: Any, processor: Any, tokenizer: Any) -> None:
        super().__init__()
        self.network, self.processor, self.tokenizer = network.eval().requires_grad_(False), processor, tokenizer
        self.reads_in_order = False  # `self_check` finds that out.

    @classmethod
    def check_processor(cls, processor: Any, config: Any) -> None:
        """Refuse what can be refused without the weights."""

    @property
    @abc.abstractmethod
    def language(self) -> Any:
        """The part that writes."""

    @functools.cached_property
    def layers(self) -> list[nn.Module]:
        modules = (module for name, module in self.language.named_modules() if "image_encoder" not in name)
        lists = [module for module in modules if isinstance(module, nn.ModuleList)]
        return list(sorted(lists, key=_size)[-1])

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

    @property
    def is_spaced(self) -> bool:
        """Whether its first word follows a space."""
        return False

    def find_layout(self) -> tuple[Frame, Layout | None]:
        """The layout is that of a picture of the frame's size. None if its tokens lie on no grid."""
        frame = self.fixed_frame
        return frame, next(possible_layouts(len(self.see(Image.new("RGB", frame.size))), frame.size), None)

    @functools.cached_property
    def free_frame(self) -> FreeFrame | None:
        return None

    @functools.cached_property
    def fixed_frame(self) -> FixedFrame:
        def pixels(image: Image.Image) -> Tensor:
            """They go by several names."""
            tensors = (value for value in self.inputs(image).values() if isinstance(value, Tensor))
            return max((tensor for tensor in tensors if tensor.is_floating_point()), key=Tensor.numel).float().cpu()

        return FixedFrame.of(pixels)

    def inputs(self, image: Image.Image) -> dict[str, Any]:
        """As `generate` takes them, with any default prompt."""
        processor = getattr(self.processor, "image_processor", self.processor)
        return {"pixel_values": self._placed(processor(images=[image], return_tensors="pt")["pixel_values"])}

    @abc.abstractmethod
    def see(self, image: Image.Image) -> Tensor:
        """[n, D], as the language part reads them."""

    @abc.abstractmethod
    def adopt(self) -> None:
        """From now on, its attention follows the current `Pass`."""

    def prompt(self, text: str | None, size: Size, count: int) -> Prompt:
        """For a picture of that size, which has `count` tokens."""
        device = self.network.device
        return Prompt(torch.tensor([self.start], device=device), torch.arange(count, device=device))

    @abc.abstractmethod
    def new_cache(self) -> Any: ...

    @abc.abstractmethod
    def read(self, photo: Tensor | None, prompt: Prompt, tokens: Tensor, done: int, cache: Any, kept: int) -> Tensor:
        """The logits [N, kept, V] of the last tokens of [N, T], which follow `done` others.

        The first call has the photo [N, n, D], and begins with the prompt's tokens.
        """

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.to(self.network.device, self.network.dtype if value.is_floating_point() else None)


def _size(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())
