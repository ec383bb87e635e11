"""Building a lexicon from lists of things' names: `names` chooses them with `wordnet`, and `build` measures them."""
