"""Token Activation Maps (Li et al. 2025), to set beside our own maps. It needs no attention and no gradient."""

import torch
from torch import Tensor
from torch.nn import functional as F

from captioner import Caption
from captioner.models.setup import Setup


@torch.no_grad()
def token_activation_maps(setup: Setup, caption: Caption) -> Tensor:
    """[words, rows, columns], each from the word's first token that has a letter."""
    prompt, start = setup.vocabulary.read(setup.prompt or "")[1], setup.vocabulary.start
    tokens = torch.tensor([*prompt, *caption.tokens])
    raw = setup.decoder.by_cell(setup.decoder.start(setup.cells), tokens).T.clamp_min(0)
    # How strongly the place of each token of the caption speaks for each token. Only differences count here, since a
    # step gives log-probabilities, so they are set off from their mean over the vocabulary.
    steps = setup.decoder.steps(setup.decoder.start(setup.cells), torch.tensor([[[start, *caption.tokens]]]))
    rows = (step.log_probs[0, 0] for step in steps)
    activations = torch.stack([row[tokens] - row[row.isfinite()].mean() for row in rows]).clamp_min(0)
    activations = torch.cat([activations[:1].expand(len(prompt) - 1, -1), activations])
    spelling, maps = setup.vocabulary.spell(caption.tokens), []
    for owned in spelling.sums():
        at = len(prompt) + int((owned * (1 + torch.tensor(spelling.lettered))).argmax())
        weights = activations[:at, at] * (tokens[:at] != tokens[at])
        traces = weights @ raw[:at] / weights.sum().clamp_min(1e-9)
        maps.append((raw[at] - traces * (raw[at] @ traces) / (traces @ traces).clamp_min(1e-9)).clamp_min(0))
    return _rank_filtered(torch.stack(maps).unflatten(1, setup.grid.shape))


def _rank_filtered(maps: Tensor) -> Tensor:
    """Each 3 × 3 window is sorted and weighed by a Gaussian around its median, as wide as its values vary."""
    windows = F.unfold(F.pad(maps[:, None], (1, 1, 1, 1), "reflect"), 3).sort(1).values
    spread = windows.std(1, keepdim=True) / windows.mean(1, keepdim=True).clamp_min(1e-9)
    weights = (-((torch.arange(9)[:, None] - 4) ** 2) / (2 * spread.square().clamp_min(1e-9))).softmax(1)
    return (weights * windows).sum(1).view(maps.shape)
