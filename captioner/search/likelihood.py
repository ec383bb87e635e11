"""How likely given sentences are on many photos at once."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from captioner.decoders.base import InferenceDecoder, State
from captioner.support.progress import before_pass


def token_log_probs(
    decoder: InferenceDecoder, state: State, sentences: Sequence[Sequence[int]], start: int, first: int = 0
) -> Tensor:
    """[B, sentences, T] from the photos' starting state, with 0 past a sentence's end. Gradients pass.

    The tokens before `first` are only read, and have no column.
    """
    before_pass.get()()
    photos, device = len(state.carry[0]), state.carry[0].device
    rows = pad_sequence([torch.tensor([start, *tokens]) for tokens in sentences], batch_first=True).to(device)
    state = state.follow(torch.zeros(photos, len(rows), dtype=torch.long, device=device))
    rows = rows.expand(photos, -1, -1)
    steps = enumerate(decoder.steps(decoder.skip(state, rows[..., :first]), rows[..., first:-1]), first + 1)
    log_probs = [step.log_probs.gather(-1, rows[..., at, None])[..., 0] for at, step in steps]
    lengths = torch.tensor([len(tokens) - first for tokens in sentences], device=device)
    return torch.stack(log_probs, -1).masked_fill(torch.arange(len(log_probs), device=device) >= lengths[:, None], 0)
