"""A search whose log-probabilities somebody changes before it chooses."""

from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.request import Adjust, SearchOptions
from captioner.search.rules import Choice, Referee, Rules
from captioner.support.errors import OptionError


class AdjustedRules:
    """The search ranks by the changed numbers. A caption's probabilities stay the model's own."""

    is_free = False

    def __init__(self, rules: Rules, adjusts: Sequence[Sequence[Adjust]]) -> None:
        """`adjusts` has those of each photo, to be applied in order."""
        self._rules, self._adjusts, self.start, self.end = rules, adjusts, rules.start, rules.end
        self.prefix_length, self.forced_length = rules.prefix_length, rules.forced_length
        self.required_tokens = rules.required_tokens

    def most_tokens(self, options: SearchOptions) -> int:
        return self._rules.most_tokens(options)

    def referee(self, options: SearchOptions, photos: int, device: torch.device) -> Referee:
        return _AdjustedReferee(self, self._rules.referee(options, photos, device), options)

    def allowed(self, log_probs: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        going = (history[..., 1:] != self.end).all(-1)
        return self._rules.allowed(self.adjusted(log_probs, history, going, options), history, options)

    def review(self, drawn: Tensor, options: SearchOptions) -> tuple[Tensor, Tensor] | None:
        return self._rules.review(drawn, options)

    def adjusted(self, log_probs: Tensor, history: Tensor, alive: Tensor, options: SearchOptions) -> Tensor:
        """An adjustment sees only the hypotheses that are `alive` [B, K], and copies that it may write into."""
        changed = log_probs.to(torch.float32, copy=True)
        for photo, adjusts in enumerate(self._adjusts):
            beams = alive[photo]
            for adjust in adjusts if beams.any() else ():
                given = changed[photo, beams]
                changed[photo, beams] = _checked(adjust(given, history[photo, beams, 1:]), given)
        ruled_out = changed.isneginf() & log_probs.isfinite()
        if not ruled_out.any():
            return changed
        return changed.where(~(ruled_out & self._overruled(changed, history, options)), log_probs)

    def _overruled(self, changed: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        """[B, K, V]: where the rules win over −inf. That is for required words, and where they forbid all that is left.

        A hypothesis for which nothing at all is left was dropped on purpose.
        """
        overruled = self._is_stuck(changed, history, options).expand_as(changed).clone()
        overruled[..., self.required_tokens] = True
        return overruled & changed.isfinite().any(-1, True)

    def _is_stuck(self, changed: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        """[B, K, 1]"""
        scores = self._rules.allowed(changed, history, options)
        while True:
            score, token = scores.max(-1, True)
            reviewed = self._rules.review(torch.cat([history, token], -1), options)
            if reviewed is None or not (vetoed := reviewed[0][..., None] & score.isfinite()).any():
                return score.isneginf()
            scores.scatter_(-1, token, score.masked_fill(vetoed, -torch.inf))


class _AdjustedReferee:
    def __init__(self, rules: AdjustedRules, referee: Referee, options: SearchOptions) -> None:
        self._rules, self._referee, self._options = rules, referee, options

    def choose(self, log_probs: Tensor, history: Tensor, totals: Tensor, room: Tensor) -> Choice:
        changed = self._rules.adjusted(log_probs, history, totals.isfinite(), self._options)
        return self._referee.choose(changed, history, totals, room)


def _checked(result: object, given: Tensor) -> Tensor:
    if not isinstance(result, Tensor) or result.shape != given.shape:
        gave = f"the shape {list(result.shape)}" if isinstance(result, Tensor) else type(result).__name__
        message = f"adjust must return a tensor [beams, vocabulary], here {list(given.shape)}, and it gave {gave}."
        raise OptionError(message, option="adjust")
    if not result.is_floating_point():
        raise OptionError(f"adjust must return scores like log_probs, and it gave {result.dtype}.", option="adjust")
    if not (result < torch.inf).all():
        message = "adjust gave NaN or +inf, as −inf minus −inf would. To rule a token out, give it −inf."
        raise OptionError(message, option="adjust")
    return result.to(given)
