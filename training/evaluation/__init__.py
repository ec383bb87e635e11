"""Scores of captions and of attention, and the report that `captioner-eval` prints."""
