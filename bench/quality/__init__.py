"""Held-out scores of the default search, its baselines and its peers, on identical outer folds."""
