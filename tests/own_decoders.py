"""Decoders as a student writes them, with nothing of ours."""

import torch
from torch import nn


class Mine(nn.Module):
    """A small attention LSTM, in parts that a subclass can get wrong."""

    def __init__(self, feature_size, vocabulary_size):
        super().__init__()
        self.first = nn.Linear(feature_size, 24)
        self.key, self.query, self.energy = nn.Linear(feature_size, 8), nn.Linear(24, 8), nn.Linear(8, 1)
        self.embedding = nn.Embedding(vocabulary_size, 24)
        self.lstm = nn.LSTMCell(24 + feature_size, 24)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(24, vocabulary_size)

    def start(self, cells):
        hidden = self.first(cells.mean(1)).tanh()
        return hidden, torch.zeros_like(hidden)

    def scores(self, cells, hidden):
        return self.energy((self.key(cells) + self.query(hidden)[:, None]).tanh())[..., 0]

    def attend(self, cells, hidden):
        return self.scores(cells, hidden).softmax(1)

    def context(self, cells, attention):
        return (attention[..., None] * cells).sum(1)

    def logits(self, hidden):
        return self.output(self.dropout(hidden))

    def step(self, cells, state, tokens):
        attention = self.attend(cells, state[0])
        state = self.lstm(torch.cat([self.embedding(tokens), self.context(cells, attention)], 1), state)
        return self.logits(state[0]), attention, state


class Blunt(nn.Module):
    """No attention, one tensor for a state, tied weights, a layer that starts at zero, and an unsaved buffer."""

    def __init__(self, feature_size, vocabulary_size):
        super().__init__()
        self.first, self.gru = nn.Linear(feature_size, 16), nn.GRUCell(16, 16)
        self.embedding, self.output = nn.Embedding(vocabulary_size, 16), nn.Linear(16, vocabulary_size)
        self.output.weight = self.embedding.weight
        nn.init.zeros_(self.first.weight)
        self.register_buffer("scale", torch.linspace(0.5, 1, 16), persistent=False)

    def start(self, cells):
        return self.first(cells.mean(1))

    def step(self, cells, state, tokens):
        state = self.gru(self.embedding(tokens), state)
        return self.output(state * self.scale), None, state


class Growing(nn.Module):
    """A Transformer, whose state is all the tokens so far."""

    def __init__(self, feature_size, vocabulary_size):
        super().__init__()
        self.project, self.embedding = nn.Linear(feature_size, 8), nn.Embedding(vocabulary_size, 8)
        self.own, self.cross = (nn.MultiheadAttention(8, 2, batch_first=True) for _ in range(2))
        self.output = nn.Linear(8, vocabulary_size)

    def start(self, cells):
        return self.project(cells), cells.new_zeros(len(cells), 0, dtype=torch.long)

    def step(self, cells, state, tokens):
        memory, said = state[0], torch.cat([state[1], tokens[:, None]], 1)
        words = self.embedding(said)
        query = words[:, -1:] + self.own(words[:, -1:], words, words)[0]
        context, attention = self.cross(query, memory, memory)
        return self.output(query + context)[:, 0], attention[:, 0], (memory, said)


def mine_but(**methods):
    return type("Mine", (Mine,), methods)
