"""Before any training, a user's decoder reads a tiny made-up batch, and the usual mistakes are named."""

import dataclasses

import torch
from torch import Tensor, nn

from captioner.decoders.custom import CustomDecoder, Parts
from captioner.language.vocabulary import START
from captioner.support.errors import ModelError
from training.losses.batches import token_batch
from training.losses.cross_entropy import word_loss

_CAPTIONS, _STEPS, _VOCABULARY = 3, 4, 101  # No layer is likely to have these sizes, so a wrong axis shows.


@dataclasses.dataclass(frozen=True)
class Reading:
    """What a decoder answers to made-up cells and tokens."""

    cells: Tensor  # [N, L, D]
    tokens: Tensor  # [N, T]
    logits: Tensor  # [N, T, V]
    attention: Tensor | None  # [N, T, L]


def try_decoder(module: type[nn.Module], shape: torch.Size, device: torch.device) -> tuple[CustomDecoder, Reading]:
    """Raise a `ModelError` for its first mistake on cells of this shape [L, D]."""
    decoder, twin = (_built(module, shape[1]).to(device).eval() for _ in range(2))
    random = torch.Generator().manual_seed(0)
    # As in a real photo, the cells have much in common.
    cells = torch.randn(_CAPTIONS, 1, shape[1], generator=random) + torch.randn(_CAPTIONS, *shape, generator=random)
    tokens = torch.arange(_CAPTIONS * _STEPS).view(_CAPTIONS, _STEPS) + 4
    tokens[:, 0] = START
    with torch.backends.cudnn.flags(enabled=False):  # Its rounding changes with the number of rows.
        reading = read(decoder, cells.relu().to(device), tokens.to(device))
        mistake = (
            _in_attention(reading)
            or _in_logits(reading)
            or _in_memory(decoder, reading)
            or _in_rows(decoder, reading)
            or _in_inputs(decoder, reading)
            or _in_stored_weights(decoder, twin, reading)
            or _in_gradients(twin, reading)
        )
    if mistake:
        raise ModelError(f"{module.__name__} {mistake}")
    return decoder, reading


@torch.no_grad()
def read(decoder: CustomDecoder, cells: Tensor, tokens: Tensor) -> Reading:
    return _read_from(decoder, decoder.start_rows(cells), cells, tokens)


def _read_from(decoder: CustomDecoder, parts: Parts, cells: Tensor, tokens: Tensor) -> Reading:
    logits, maps = [], []
    for column in tokens.T:
        scores, attention, parts = decoder.step_rows(cells, parts, column)
        logits.append(scores)
        if attention is not None:
            maps.append(attention)
    return Reading(cells, tokens, torch.stack(logits, 1), torch.stack(maps, 1) if maps else None)


def _built(module: type[nn.Module], feature_size: int) -> CustomDecoder:
    decoder = CustomDecoder(module, feature_size, _VOCABULARY)
    for name, weight in decoder.module.state_dict().items():
        if nn.parameter.is_lazy(weight):
            raise ModelError(f"{module.__name__} has a lazy layer, {name}. Give each layer its sizes in __init__.")
        if not weight.isfinite().all():
            raise ModelError(
                f"{module.__name__} holds inf or nan in {name}, which cannot be saved. If that is a mask, register it "
                "with persistent=False."
            )
    for weight in decoder.parameters():
        if not weight.any():  # A layer that starts at zero would hide all that comes before it.
            nn.init.normal_(weight, std=0.1)
    return decoder


def _in_attention(reading: Reading) -> str | None:
    if (attention := reading.attention) is None:
        return None
    if not attention.isfinite().all():
        return "returns attention that holds inf or nan. Look for a division by 0, or a log or an exp."
    sums = attention.sum(-1)
    if _is_one(sums):
        return "returns attention with weights below 0. Each must be a share." if attention.min() < 0 else None
    if _is_one(attention.sum(0)) or _is_one(attention):
        axis = "an axis of size 1, so every weight is 1" if _is_one(attention) else "the N captions"
        return f"takes attention's softmax over the wrong axis: over {axis}. It must sum to 1 over the L cells."
    return (
        f"returns attention that does not sum to 1: one caption's weights sum to {_furthest_from_one(sums):.3g}. "
        "Return the weights after the softmax over the L cells, and before any gate."
    )


def _in_logits(reading: Reading) -> str | None:
    logits = reading.logits
    if not logits.isfinite().all():
        return "returns logits that hold inf or nan. Every word needs a finite score."
    if _is_one(logits.exp().sum(-1)):
        return "returns log-probabilities where logits are wanted. Leave out the log_softmax: the loss takes it."
    if logits.min() >= 0 and _is_one(logits.sum(-1)):
        return "returns probabilities where logits are wanted. Leave out the softmax over the words: the loss takes it."
    return None


@torch.no_grad()
def _in_memory(decoder: CustomDecoder, reading: Reading) -> str | None:
    """A search reorders and copies the state, and cannot do so with anything else that the module keeps."""
    cells, tokens = reading.cells, reading.tokens
    if not _alike(read(decoder, cells, tokens).logits, reading.logits):
        return (
            "gives two different answers to the same question. Look for a layer that is made inside start or step, "
            "a state that is kept on self, or F.dropout without training=self.training."
        )
    parts = decoder.start_rows(cells)
    read(decoder, cells.roll(1, 0), tokens.roll(1, 0))
    if not _alike(_read_from(decoder, parts, cells, tokens).logits, reading.logits):
        return (
            "keeps something on self between calls, so one caption's state leaks into another's. All that step needs "
            "later must be in the state that start and step return."
        )
    return None


def _in_rows(decoder: CustomDecoder, reading: Reading) -> str | None:
    alone = [read(decoder, *row).logits for row in zip(reading.cells.split(1), reading.tokens.split(1), strict=True)]
    if _alike(torch.cat(alone), reading.logits):
        return None
    return (
        "lets one caption's state leak into another's: a caption gets other logits alone than in a batch. Look for a "
        "mean, sum or softmax over axis 0, a view that should be a transpose, or an nn.LSTM that takes axis 0 for time."
    )


def _in_inputs(decoder: CustomDecoder, reading: Reading) -> str | None:
    if _same(read(decoder, reading.cells.roll(1, 0), reading.tokens).logits, reading.logits):
        return "ignores the photo: its logits are the same for any cells. What it reads of them must reach the logits."
    if _same(read(decoder, reading.cells, reading.tokens.roll(1, 0)).logits, reading.logits):
        return "ignores the words so far: its logits are the same for any tokens. They must reach the logits."
    last_changed = torch.cat([reading.tokens[:, :-1], reading.tokens[:, -1:].roll(1, 0)], 1)
    if _same(read(decoder, reading.cells, last_changed).logits, reading.logits):
        return "is a word late: a step's logits ignore that step's own tokens. Which state are they made from?"
    return None


def _in_stored_weights(decoder: CustomDecoder, twin: CustomDecoder, reading: Reading) -> str | None:
    twin.load_state_dict(decoder.state_dict())
    if _alike(read(twin, reading.cells, reading.tokens).logits, reading.logits):
        return None
    return (
        "has weights that PyTorch does not know of, so they would be neither trained nor saved. Keep layers in an "
        "nn.ModuleList and not in a list, and wrap a tensor in nn.Parameter."
    )


def _in_gradients(decoder: CustomDecoder, reading: Reading) -> str | None:
    """As in training, where captions end at different steps."""
    captions = [[row[1 : at + 2]] for at, row in enumerate(reading.tokens.tolist())]
    with torch.enable_grad():
        loss = word_loss(decoder.train()(reading.cells, token_batch(captions).to(reading.cells.device)), 0.0)
        if not loss.requires_grad:
            return "gets no gradient at all. Look for detach(), .data or torch.no_grad() on the way to the logits."
        try:
            loss.backward()
        except RuntimeError as error:
            return f"has no gradient that PyTorch can compute. Write x = x + y in place of x += y. It says: {error}"
    idle = [
        name
        for name, weight in decoder.module.named_parameters()
        # A bias before a softmax rightly has a gradient of 0.
        if weight.requires_grad and (weight.grad is None or (weight.numel() > 1 and not weight.grad.any()))
    ]
    if not idle:
        return None
    return (
        f"has parameters that get no gradient, and so would never learn: {', '.join(idle)}. Either they are not "
        "used on the way to the logits, or a detach() or an argmax cuts that way."
    )


def _is_one(values: Tensor) -> bool:
    return abs(_furthest_from_one(values) - 1) < 1e-3


def _furthest_from_one(values: Tensor) -> float:
    return float(values.flatten()[(values - 1).abs().argmax()])


def _alike(first: Tensor, second: Tensor) -> bool:
    """But for rounding."""
    return bool((first - second).abs().max() <= 1e-4 * second.abs().max())


def _same(first: Tensor, second: Tensor) -> bool:
    """Stricter than `_alike`, since an untrained decoder may heed its input only faintly."""
    return bool((first - second).abs().max() <= 1e-6 * second.abs().max())
