"""The Gradio app. It draws what `captioner` computes."""

from captioner._released import OldPaths
from demo._released import TABLE

OldPaths(TABLE).install()
