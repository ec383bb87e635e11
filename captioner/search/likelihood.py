"""How likely given sentences are on many photos at once."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from captioner.decoders.base import Decoder, State
from captioner.vocabulary import START


def token_log_probs(decoder: Decoder, state: State, sentences: Sequence[Sequence[int]]) -> Tensor:
    """[B, sentences, T] from the photos' starting state, with 0 past a sentence's end. Gradients pass."""
    photos, device = len(state.carry[0]), state.carry[0].device
    rows = pad_sequence([torch.tensor([START, *tokens]) for tokens in sentences], batch_first=True).to(device)
    state = state.follow(torch.zeros(photos, len(rows), dtype=torch.long, device=device))
    found = []
    for at in range(rows.shape[1] - 1):
        step, state = decoder.step(state, rows[:, at].expand(photos, -1))
        found.append(step.log_probs.gather(-1, rows[:, at + 1, None].expand(photos, -1, -1))[..., 0])
    lengths = torch.tensor([len(tokens) for tokens in sentences], device=device)
    return torch.stack(found, -1).masked_fill(torch.arange(len(found), device=device) >= lengths[:, None], 0)
