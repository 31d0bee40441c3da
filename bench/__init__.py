"""Benchmarks. Each runs from the repository root as `python -m bench NAME`."""
