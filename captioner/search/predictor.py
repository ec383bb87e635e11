"""A decoder as a plain function from the tokens so far to the next one's log-probabilities."""

import torch
from torch import Tensor

from captioner.decoders.base import InferenceDecoder, State
from captioner.support.errors import OptionError

_STATES_KEPT = 6
_UNSETTLED = 4  # A caller may yet take back so many last tokens.


class Predictor:
    """It goes on from the texts that it has just read, so a text that grows costs one step for each token."""

    def __init__(self, decoder: InferenceDecoder, cells: Tensor, start: int, size: int) -> None:
        """For one photo's cells [1, L, D], and a vocabulary of that size."""
        self._decoder, self._start, self._size = decoder, start, size
        with torch.no_grad():
            self._unread = torch.zeros(1, 0, dtype=torch.long, device=cells.device), decoder.start(cells)
        self._read: list[tuple[Tensor, State]] = []  # each after its rows of tokens, the longest last

    @torch.no_grad()
    def __call__(self, tokens: Tensor) -> Tensor:
        """[beams, vocabulary], from [beams, so far]."""
        tokens = torch.as_tensor(tokens, dtype=torch.long, device=self._unread[0].device)
        if tokens.ndim != 2 or not len(tokens) or ((tokens < 0) | (tokens >= self._size)).any():
            raise OptionError(f"The tokens must be [beams, so far], from 0 to {self._size - 1}, not {tokens!r:.80}.")
        rows = torch.cat([tokens.new_full((len(tokens), 1), self._start), tokens], 1)
        self._read = [known for known in self._read if _parents(known[0], rows) is not None][-_STATES_KEPT:]
        read, state = (self._unread, *self._read)[-1]
        parents, done = _parents(read, rows), read.shape[1]
        assert parents is not None
        state = state.follow(parents[None])
        if (settled := rows.shape[1] - _UNSETTLED) > done + _UNSETTLED:
            state, done = self._decoder.skip(state, rows[None, :, done:settled]), settled
            self._read.append((rows[:, :done], state))
        step, state = self._decoder.step_after(state, rows[None, :, done:])
        self._read.append((rows, state))
        return step.log_probs[0].float()


def _parents(read: Tensor, rows: Tensor) -> Tensor | None:
    """For each row, one of those read that it goes on from. None if any has none."""
    if read.shape[1] >= rows.shape[1]:
        return None
    matches = (rows[:, None, : read.shape[1]] == read).all(-1)
    return matches.byte().argmax(1) if matches.any(1).all() else None
