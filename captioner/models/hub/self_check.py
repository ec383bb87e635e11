"""A model checks itself when it first opens: our way through its network must give what transformers' own does."""

import contextlib
import dataclasses
import hashlib
from pathlib import Path

import pydantic
import torch
import transformers
from PIL import Image
from torch import Tensor

from captioner.decoders.base import InferenceDecoder
from captioner.models.hub.family import Family
from captioner.models.hub.framing import Size
from captioner.models.hub.layout import Layout
from captioner.models.hub.maps import blots
from captioner.models.hub.passes import Pass
from captioner.support.files import default_cache_folder, write_atomically

_EDITION = 2  # Raise it when our way through a network changes, so that each model is checked again.
_TOKENS = 4
_MOST_ERROR = {torch.float32: 1e-3, torch.bfloat16: 0.15}  # as a share of the logits' spread


@dataclasses.dataclass(frozen=True)
class Findings:
    """All that it takes passes through the network to find out."""

    keeps_shape: bool
    layout: Layout | None
    reads_in_order: bool
    fault: str | None


@dataclasses.dataclass(frozen=True)
class Expected:
    picture: Image.Image
    tokens: Tensor  # [T]
    logits: Tensor  # [T, V]


def findings_file(family: Family, source: str, revision: str) -> Path:
    network = family.network
    versions = _EDITION, transformers.__version__, network.dtype, network.device.type
    return (
        default_cache_folder()
        / "checked"
        / f"{hashlib.sha256(repr((source, revision, versions)).encode()).hexdigest()}.json"
    )


def recall(file: Path) -> Findings | None:
    with contextlib.suppress(OSError, pydantic.ValidationError):
        return pydantic.TypeAdapter(Findings).validate_json(file.read_bytes())
    return None


def remember(file: Path, findings: Findings) -> None:
    """Where nothing can be written, the check runs each time."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, pydantic.TypeAdapter(Findings).dump_json(findings))


def generated(family: Family, picture: Image.Image) -> Expected:
    """By `generate`, on a network that the family has not yet adopted."""
    lengths = {"min_new_tokens": _TOKENS, "max_new_tokens": _TOKENS}
    output = family.network.generate(
        **family.inputs(picture),
        **lengths,
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return Expected(picture, output.sequences[0, -_TOKENS:], torch.cat(output.logits).float())


def small_picture() -> Image.Image:
    return blots(0).crop((0, 0, 128, 96))


@torch.no_grad()
def fault_of(family: Family, decoder: InferenceDecoder, cells: Tensor, expected: Expected) -> str | None:
    """The decoder is given `expected.picture`, which has these cells [1, L, D]."""
    tokens = torch.cat([expected.tokens.new_tensor([family.start]), expected.tokens[:-1]])
    state, stepwise = decoder.start(cells).follow(tokens.new_zeros(1, 2)), []
    for at, token in enumerate(tokens):  # Another hypothesis goes along, and the two keep changing places.
        step, state = decoder.step(state, torch.stack([token, tokens[-1] if at else token])[None].roll(at, 1))
        stepwise.append(step.log_probs[0, at % 2])
        state = state.follow(tokens.new_tensor([[1, 0]]))
    at_once = [step.log_probs[0, 0] for step in decoder.steps(decoder.start(cells), tokens[None, None])]
    is_word = torch.ones_like(expected.logits[0], dtype=torch.bool)
    is_word[family.ends] = False
    for way, log_probs in (("token by token", stepwise), ("on a whole text", at_once)):
        ours, theirs = (logits[:, is_word] for logits in (torch.stack(log_probs), expected.logits))
        error = float(((ours - theirs).std(1) / theirs.std(1)).max())
        if not error <= _MOST_ERROR[family.network.dtype]:
            return (
                f"it fails its self-check. Run {way}, its logits differ by {error:.1%} from those of transformers' "
                "own generate, so its words and maps would be wrong."
            )
    return None


@torch.no_grad()
def reads_in_order(family: Family, photo: Tensor, size: Size) -> bool:
    """Whether the prompt can be read in two parts: up to the end of the photo [1, n, D], and then the rest.

    It cannot if the photo's tokens read later text, or if marks among or behind them are made from the photo too.
    """
    photo, prompt = photo.to(family.network.dtype), family.prompt(None, size, photo.shape[1])
    first, end = int(prompt.places[0]), prompt.photo_end
    if end - first > len(prompt.places) or end == len(prompt.tokens):
        return False

    def read(photo: Tensor | None, tokens: Tensor, done: int, cache: object) -> Pass:
        with Pass(prompt.places, done + len(tokens), states=[], inputs=[]).running() as this:
            family.read(photo, prompt, tokens[None], done, cache, 1)
        return this

    whole, cache = read(photo, prompt.tokens, 0, family.new_cache()), family.new_cache()
    changed = read(
        photo, torch.cat([prompt.tokens[:-1], prompt.tokens.new_tensor(family.ends[:1])]), 0, family.new_cache()
    )
    read(photo, prompt.tokens[:end], 0, cache)
    rest = read(None, prompt.tokens[end:], end, cache)
    assert whole.states and changed.states and whole.inputs and rest.inputs
    # Late layers may skip tokens.
    layer = max(at for at, states in enumerate(whole.states) if states.shape[-2] == len(prompt.tokens))
    is_causal = torch.equal(*(each[layer][..., first:end, :] for each in (whole.states, changed.states)))
    return is_causal and torch.allclose(whole.inputs[0][..., end:, :], rest.inputs[0], rtol=0.02, atol=0.02)
