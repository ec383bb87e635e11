"""What to train, and how. `recipes.toml` has the recipes, and `settings` says what each setting means."""
