"""The beam search as a tree."""

import math

from plotly import graph_objects as go

from captioner.explain import Branch, SearchTree
from captioner.language.text import join_words
from demo.figures import ACCENT, FAINT, GREEN, GREY, figure, plain, shown

_ROW, _COLUMN = 40, 92  # pixels
_STORY_WORDS = 24
_MARKS = {
    "kept": {"color": ACCENT, "symbol": "circle", "size": 9},
    "finished": {"color": GREEN, "symbol": "square", "size": 10},
    "pruned": {"color": GREY, "symbol": "x-thin", "size": 7, "line": {"color": GREY, "width": 1.5}},
}


def tree_figure(tree: SearchTree, window: tuple[int, int] | None = None) -> go.Figure:
    """`layout.meta` holds the least width at which the words do not overlap."""
    branches, rows = tree.branches, tree.rows(None if window is None else range(*window))
    won = set(tree.path(tree.n_best[0].branch))

    def edges(ends: list[int], **line: object) -> go.Scatter:
        points = [
            point
            for end in ends
            if (start := branches[end].parent) is not None and start in rows and end in rows
            for point in ((branches[start].step, rows[start]), (branches[end].step, rows[end]), (None, None))
        ]
        xs, ys = ([point[axis] for point in points] for axis in (0, 1))
        return go.Scatter(x=xs, y=ys, mode="lines", line=line, hoverinfo="skip", showlegend=False)

    def nodes(fate: str) -> go.Scatter:
        members = {at: branches[at] for at in sorted(rows) if branches[at].fate == fate}
        labels = [f"<b>{_word(branch)}</b>" if at in won else _word(branch) for at, branch in members.items()]
        return go.Scatter(
            name=fate,
            x=[branch.step for branch in members.values()],
            y=[rows[at] for at in members],
            mode="markers+text",
            marker=_MARKS[fate],
            text=[
                f"{label} <span style='font-size:10px'>{branch.total:.1f}</span>".replace(">-", ">−")
                for label, branch in zip(labels, members.values(), strict=True)
            ],
            textposition="top center",
            textfont={"color": GREY} if fate == "pruned" else {},
            hovertext=[_story(tree, at) for at in members],
            hoverinfo="text",
        )

    pruned = [at for at, branch in enumerate(branches) if branch.fate == "pruned"]
    survivors = [at for at, branch in enumerate(branches) if branch.fate != "pruned"]
    steps, height = [branches[at].step for at in rows] or [0], max(rows.values(), default=0)
    return figure(
        edges(pruned, color=FAINT, width=1),
        edges(survivors, color="rgba(217, 119, 6, 0.35)", width=1.5),
        edges(sorted(won), color=ACCENT, width=3.5),
        *map(nodes, _MARKS),
        height=_ROW * (height + 2) + 20,
        meta=_COLUMN * (max(steps) - min(steps) + 1),
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        xaxis={"visible": False, "range": [min(steps) - 0.4, max(steps) + 0.6]},
        yaxis={"visible": False, "range": [height + 0.4, -0.8]},
    )


def _word(branch: Branch) -> str:
    return plain(shown(branch.word)[:24])


def _story(tree: SearchTree, at: int) -> str:
    branch, words = (
        tree.branches[at],
        join_words(_word(tree.branches[place]) for place in tree.path(at)[1:][-_STORY_WORDS:]),
    )
    return f"{words}<br>{branch.fate}: this word {math.exp(branch.log_prob):.1%}, total log p {branch.total:.2f}"
