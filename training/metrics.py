"""The scores, under the names that programs import them by. They live in `captioner.metrics`."""

from captioner.metrics import *  # noqa: F403
