"""A lab for a class: `train` takes a decoder of your own, and `checks` marks the exercises of docs/class.ipynb."""

from training.lab.launch import train

__all__ = ["train"]
