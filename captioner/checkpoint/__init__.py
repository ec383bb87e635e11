"""A model on disk: its format, the words that describe it, and its way to the Hub."""
