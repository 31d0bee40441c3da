"""Moved to `roles`."""

from gasvm_gpu.features.roles import numbers_in, read_weights

__all__ = ["numbers_in", "read_weights"]
