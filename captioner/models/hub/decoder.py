"""A Hub captioner's language part, as a decoder. It runs through transformers' own modules."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from captioner.decoders.base import CaptionBatch, Hints, InferenceDecoder, Predictions, State, Step, TrainableDecoder
from captioner.decoders.probe import is_recording, probe
from captioner.language.vocabulary import Spelling
from captioner.models.hub import maps
from captioner.models.hub.cache import CachedState, forked
from captioner.models.hub.encoder import HubEncoder
from captioner.models.hub.family import Family, Prompt
from captioner.models.hub.framing import Size
from captioner.models.hub.layout import Layout
from captioner.models.hub.linear import replace_linear_layers
from captioner.models.hub.passes import Pass, watch_states
from captioner.support.progress import before_pass

_BATCHED_UP_TO = 1e9  # parameters
_TOKENS_AT_ONCE = 1000  # of several photos, each with its prompt and a known sentence
_LOGITS_AT_ONCE = 2**23
_GRADIENTS_COST = 16  # A token's activations take so many times the memory of its keys and values.


@dataclasses.dataclass(frozen=True)
class _Output:
    logits: Tensor  # [N, T, V]
    weights: Tensor | None  # [N, T, layers, heads, n]

    @classmethod
    def joined(cls, outputs: Sequence["_Output"]) -> "_Output":
        if len(outputs) == 1:
            return outputs[0]
        weights = [output.weights for output in outputs if output.weights is not None]
        return cls(torch.cat([output.logits for output in outputs], 1), torch.cat(weights, 1) if weights else None)

    def map(self, change: Callable[[Tensor], Tensor]) -> "_Output":
        return _Output(change(self.logits), None if self.weights is None else change(self.weights))


class HubDecoder(TrainableDecoder):
    """A step's attention is [B, K, 2, L]: the map of `maps.corrected`, and then the plain mean of the heads."""

    def __init__(self, family: Family, encoder: HubEncoder, prompt: str | None) -> None:
        super().__init__()
        replace_linear_layers(family)
        family.adopt()
        watch_states(family.language.get_input_embeddings(), family.layers)
        self.family, self._encoder, self._ends = family, encoder, family.ends
        self._hints, self._prompts = Hints(prompt=prompt), functools.lru_cache(64)(self._make_prompt)
        self._visible: Tensor | None = None
        self._asked: dict[str, Any] = {}  # more fields of each `Pass`
        is_small = sum(weight.numel() for weight in family.parameters()) < _BATCHED_UP_TO
        self.photos_at_once = 8 if is_small and not encoder.keeps_shape else 1
        self.looks_back = encoder.has_grid  # `maps` says why.
        self.habits = torch.ones(())  # [layers, heads, rows, columns], which `from_family` measures

    @property
    def heads(self) -> tuple[int, int]:
        return self.habits.shape[0], self.habits.shape[1]

    def prompt_tokens(self, prompt: str | None) -> list[int]:
        return self._prompts(prompt, self._size).tokens.tolist()

    def looks(self, spelling: Spelling) -> Tensor:
        """The steps that have just read a word's letters."""
        lettered = spelling.sums() * (1e-6 + torch.tensor(spelling.lettered, dtype=torch.float32))
        return nn.functional.pad(lettered / lettered.sum(1, True), (1, 0))

    def word_maps(self, attention: Tensor, spelling: Spelling) -> tuple[Tensor, Tensor]:
        sums = spelling.sums()
        raw = (sums / sums.sum(1, True)) @ attention[: sums.shape[1], 1]
        return maps.sharpened(self.looks(spelling) @ attention[:, 0]), raw

    def word_vectors(self) -> Tensor:
        return self.family.language.get_input_embeddings().weight

    def given(self, hints: Hints) -> Self:
        twin = copy.copy(self)  # It shares the weights.
        twin._hints = dataclasses.replace(hints, prompt=hints.prompt or self._hints.prompt)
        return twin

    def within(self, visible: Tensor) -> Self:
        """The cells keep their places, which the network counts on."""
        twin = copy.copy(self)
        twin._visible = None if visible.all() else visible
        return twin

    def photos_to_read(self, tokens: int) -> int:
        return min(self.photos_at_once, max(_TOKENS_AT_ONCE // (len(self._prompt.tokens) + tokens), 1))

    def start(self, features: Tensor) -> State:
        """The prompt waits for the first step, which tells how many hypotheses there are."""
        return CachedState((features,), (features.new_zeros(len(features), 1, 0),))

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        output, state = self._read(state, tokens[..., None], 1, self._watches(state))
        return self._steps(output, tokens.shape)[0], state

    def skip(self, state: State, tokens: Tensor) -> State:
        return self._read(state, tokens, 1)[1] if tokens.shape[-1] else state

    def step_after(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        output, state = self._read(state, tokens, 1)
        return self._steps(output, tokens.shape[:2])[0], state

    def steps(self, state: State, tokens: Tensor) -> Iterator[Step]:
        """A long text is read in parts, so that few tokens' logits and weights are there at once."""
        at_once = max(_LOGITS_AT_ONCE // (tokens[..., 0].numel() * self.family.language.config.vocab_size), 1)
        for part in tokens.split(tokens.shape[-1] if self._is_traced(state) else at_once, -1):
            output, state = self._read(state, part, part.shape[-1], self._watches(state))
            yield from self._steps(output, tokens.shape[:2])

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        """Captions go through together if their photos have one size, and their prompts one opening."""
        prompts = batch.prompts or [None] * len(batch.photos)
        readers = [
            self.given(dataclasses.replace(self._hints.of_photos(batch.photos[at : at + 1]), prompt=prompt))
            for at, prompt in enumerate(prompts)
        ]
        keys, parts = [(reader._size, reader._opening) for reader in readers], []
        for key in dict.fromkeys(keys):
            members = [at for at, other in enumerate(keys) if other == key]
            captions = batch.photos.new_tensor(members)
            own, owners = batch.photos[captions].unique(return_inverse=True)
            reader = self.given(dataclasses.replace(self._hints.of_photos(own), prompt=prompts[members[0]]))
            asked = [readers[at]._prompt.tokens for at in members]
            texts = [batch.tokens[at, 1 : int(batch.lengths[at]) + 1] for at in members]
            logits = reader._side_by_side(features[own], owners, asked, texts)
            parts.append((logits, torch.cat(texts), captions.repeat_interleave(batch.lengths[captions])))
        logits, targets, captions = map(torch.cat, zip(*parts, strict=True))
        order = captions.argsort(stable=True)
        return Predictions(logits[order], targets[order], captions[order], None)

    def weights(self, state: State, tokens: Tensor) -> Tensor:
        """[B × K, T, layers, heads, L]: on the cells, as it reads these tokens [B, K, T]."""
        weights = self._read(state, tokens, tokens.shape[-1], True)[0].weights
        assert weights is not None
        return self._on_cells(weights)

    def by_layer(self, state: State, tokens: Tensor) -> Tensor:
        states: list[Tensor] = []
        state = self._asking(states=states).skip(state, tokens)
        last = [layer[..., 0, -1, :] for layer in states[-len(self.family.layers) :]]
        return self._log_probs(self._read_out(state, torch.stack(last, -2)))

    def by_cell(self, state: State, wanted: Tensor) -> Tensor:
        states: list[Tensor] = []
        tokens, cache, photo = self._prompt.tokens[None], self.family.new_cache(), self._photo(state.memory[0])
        # All are kept, since a network may leave out of its last layers the tokens whose logits nobody wants.
        self._asking(states=states)._pass(photo, tokens, 0, cache, tokens.shape[1], False, None)
        state = CachedState(state.memory, state.carry, cache, tokens.shape[1])
        cells = states[len(self.family.layers) - 1][..., 0, self._prompt.places[self._layout.cells[0]], :]
        parts = cells.split(max(_LOGITS_AT_ONCE // self.family.language.config.vocab_size, 1), -2)
        return torch.cat([self._read_out(state, part)[:, wanted] for part in parts]).float()

    @torch.enable_grad()
    def token_gradients(self, measure: Callable[[InferenceDecoder], Tensor]) -> Tensor:
        """The length of the gradient at each one's embedding."""
        embedded: list[Tensor] = []
        gradients = torch.autograd.grad(measure(self._asking(embedded=embedded)), embedded)
        return torch.cat([gradient[0].float().norm(dim=-1) for gradient in gradients]).cpu()

    def _asking(self, **fields: Any) -> Self:
        twin = copy.copy(self)
        twin._asked = fields
        return twin

    def _read_out(self, state: State, states: Tensor) -> Tensor:
        """[M, V] from [..., M, width]. They pass for the last layer's output, so the network ends as it always does."""
        assert isinstance(state, CachedState)
        token, length = torch.zeros(1, 1, dtype=torch.long, device=states.device), state.length
        reader = self._asking(last_states=states.unsqueeze(-3))
        return reader._pass(None, token, length, forked(state.cache), states.shape[-2], False, None).logits.flatten(
            0, 1
        )

    def _side_by_side(self, features: Tensor, owners: Tensor, prompts: list[Tensor], texts: list[Tensor]) -> Tensor:
        """The logits [all the texts' tokens, V]. What the prompts have in common is read once for each photo."""
        heads = torch.stack([prompt[: min(map(len, prompts))] for prompt in prompts])
        shared = int((heads == heads[0]).all(0).cumprod(0).sum())
        tails = [torch.cat([prompt[shared:], text]) for prompt, text in zip(prompts, texts, strict=True)]
        rows, cache = nn.utils.rnn.pad_sequence(tails, batch_first=True), self.family.new_cache()
        photo = self._photo(features[:, : self._layout.rows * self._layout.columns])  # without any padding
        first = self._pass(photo, heads[0, :shared].expand(len(photo), -1), 0, cache, 1, False, None).logits
        cache.reorder_cache(owners)
        logits = torch.cat([first[owners], self._pass(None, rows, shared, cache, rows.shape[1], False, None).logits], 1)
        places = torch.arange(logits.shape[1], device=owners.device)
        starts, ends = (owners.new_tensor(list(map(len, parts)))[:, None] for parts in (prompts, tails))
        return logits[(places >= starts - shared) & (places < ends)]

    def _read(self, state: State, tokens: Tensor, kept: int, watched: bool = False) -> tuple[_Output, State]:
        """The output for the last `kept` of the tokens [B, K, T]."""
        assert isinstance(state, CachedState)
        (photos, beams, count), rows, outputs = tokens.shape, tokens.flatten(0, 1), []
        length = (state.length or len(self._prompt.tokens) - 1) + count
        before_pass.get()(photos * beams * length * (_GRADIENTS_COST if self._is_traced(state) else 1))
        if state.cache is None:  # The prompt takes the place of the start token.
            cache, rows = self.family.new_cache(), rows[:, 1:]
            outputs.append(self._read_prompt(self._photo(state.memory[0]), beams, cache, watched))
        else:
            cache = forked(state.cache)
        if rows.shape[1]:
            done = length - rows.shape[1]
            outputs.append(self._pass(None, rows, done, cache, min(kept, rows.shape[1]), watched, self.blind_heads))
        after = CachedState(state.memory, (tokens.new_zeros(photos, beams, 0),), cache, length)
        return _Output.joined(outputs).map(lambda part: part[:, -kept:]), after

    def _read_prompt(self, photo: Tensor, beams: int, cache: Any, watched: bool) -> _Output:
        """What all of a photo's hypotheses read alike is read once. They differ only if some are blind."""
        tokens, blind = self._prompt.tokens, self.blind_heads
        owners = torch.arange(len(photo), device=photo.device).repeat_interleave(beams)
        if blind is not None and not self.family.reads_in_order:
            return self._pass(photo[owners], tokens.expand(len(owners), -1), 0, cache, 1, watched, blind)
        shared = len(tokens) if blind is None else self._prompt.photo_end
        output = self._pass(photo, tokens[:shared].expand(len(photo), -1), 0, cache, 1, watched, None)
        if beams > 1:
            cache.reorder_cache(owners)
        if shared < len(tokens):
            return self._pass(None, tokens[shared:].expand(len(owners), -1), shared, cache, 1, watched, blind)
        return output.map(lambda part: part[owners])

    def _pass(
        self, photo: Tensor | None, rows: Tensor, done: int, cache: Any, kept: int, watched: bool, blind: Tensor | None
    ) -> _Output:
        length, places = done + rows.shape[1], self._prompt.places
        with Pass(
            places, length, self._hidden(), self.kept_heads, blind, kept * watched, **self._asked
        ).running() as this:
            logits = self.family.read(photo, self._prompt, rows, done, cache, kept)
        return _Output(logits, torch.stack(this.weights, 1).permute(0, 3, 1, 2, 4) if watched else None)

    def _hidden(self) -> Tensor | None:
        """[n]. A token that stands for the whole photo would give the hidden cells away."""
        if self._visible is None:
            return None
        hidden = self._visible.new_ones(self._layout.count)
        for view in self._layout.cells:
            hidden[view] = ~self._visible
        return hidden

    def _photo(self, cells: Tensor) -> Tensor:
        """[B, n, D]. Hidden tokens are emptied too, since a layer without attention heeds no mask."""
        photo, hidden = self._layout.join(cells, self._hints.pooled), self._hidden()
        return (photo if hidden is None else photo.masked_fill(hidden[:, None], 0)).to(self.family.network.dtype)

    @property
    def _size(self) -> Size:
        return self._encoder.size_of(None if self._hints.size is None else self._hints.size[0])

    @property
    def _layout(self) -> Layout:
        return self._encoder.layout(self._size)

    @property
    def _prompt(self) -> Prompt:
        return self._prompts(self._hints.prompt, self._size)

    @property
    def _opening(self) -> tuple[int, ...]:
        """The prompt up to the photo's end, or all of it if the network cannot read it in parts."""
        end = self._prompt.photo_end if self.family.reads_in_order else None
        return tuple(self._prompt.tokens[:end].tolist())

    @torch.inference_mode(False)  # It is kept, and may next serve a gradient.
    def _make_prompt(self, text: str | None, size: Size) -> Prompt:
        return self.family.prompt(text, size, self._encoder.layout(size).count)

    def _is_traced(self, state: State) -> bool:
        inputs = state.memory[0], self.kept_heads
        is_asked = "embedded" in self._asked or any(part is not None and part.requires_grad for part in inputs)
        return torch.is_grad_enabled() and is_asked

    def _watches(self, state: State) -> bool:
        return self._encoder.has_grid and self.blind_heads is None and not self._is_traced(state)

    def _on_cells(self, weights: Tensor) -> Tensor:
        """From the photo's tokens [..., n]."""
        if (layout := self._layout).count == len(layout.cells[0]):
            return weights.float()
        return weights[..., torch.tensor(layout.cells, device=weights.device)].float().sum(-2)

    def _steps(self, output: _Output, hypotheses: torch.Size) -> list[Step]:
        log_probs = self._log_probs(output.logits).unflatten(0, hypotheses).unbind(2)
        if output.weights is None:
            return [Step(row, None, None) for row in log_probs]
        weights, layout = self._on_cells(output.weights).unflatten(0, hypotheses), self._layout
        for step in weights.unbind(2) if is_recording() else ():
            for layer in step.unbind(2):
                probe("heads", layer.transpose(1, 2)[None])
        habits = maps.resized(self.habits, layout.rows, layout.columns)
        attention = torch.stack([maps.corrected(weights, habits), maps.plain(weights)], -2)
        return [Step(*pair, None) for pair in zip(log_probs, attention.unbind(2), strict=True)]

    def _log_probs(self, logits: Tensor) -> Tensor:
        log_probs = logits.float().log_softmax(-1)
        if len(self._ends) > 1:  # The first stands for them all.
            likeliest, log_probs = log_probs[..., self._ends].amax(-1), log_probs.clone()
            log_probs[..., self._ends] = -torch.inf
            log_probs[..., self._ends[0]] = likeliest
        return log_probs
