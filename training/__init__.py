"""Training and evaluation: data, feature cache, recipes, the loop and the scores."""
