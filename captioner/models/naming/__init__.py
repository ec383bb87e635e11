"""Names from a lexicon. `base` chooses one, and `slots` and `prompts` are the two ways to tell a decoder of it."""
