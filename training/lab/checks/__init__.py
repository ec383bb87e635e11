"""The checks of docs/class.ipynb, a file for each exercise. Each prints “Passed”, or raises what is wrong.

They compare with what the package itself computes, so none holds a solution.
"""

from training.lab.checks.attending import attention
from training.lab.checks.bleu import bad_caption, clipped_precision
from training.lab.checks.chance import interval, one_change
from training.lab.checks.decoding import decoder, trained
from training.lab.checks.mending import mend, tokens_of, trace
from training.lab.checks.searching import beam, greedy, step_of

__all__ = [
    "attention",
    "bad_caption",
    "beam",
    "clipped_precision",
    "decoder",
    "greedy",
    "interval",
    "mend",
    "one_change",
    "step_of",
    "tokens_of",
    "trace",
    "trained",
]
