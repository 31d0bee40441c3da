"""Shortening the wait before a search, most of which is the import of pandas, scikit-learn and Numba."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Imports make many objects and no garbage, so the collector need not go through them now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
