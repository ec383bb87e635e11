"""A training run: `launch` sets it up, and `trainer` takes its steps."""
