"""Each module is one command, as in `python -m benchmarks.caption`. docs/speed.md has their figures."""
