"""How large an input may be. docs/data.md states the same numbers."""

from gasvm_gpu.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000
MAX_CLASSES = 256
MAX_BYTES = 2 * 2**30
MAX_LINE_BYTES = 32 * 2**20


def check_shape(n_rows: int, n_columns: int, what: str) -> None:
    """Refuse a table that is too large to hold as one dense matrix."""
    if n_rows > MAX_ROWS:
        raise InputError(f"{what} has more than {MAX_ROWS:,} rows, which is the limit; use a sample of the rows")
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{what} has {n_columns:,} columns and the limit is {MAX_COLUMNS:,}; filter the columns first")
    if n_rows * n_columns > MAX_CELLS:
        limit = f"the limit is {MAX_CELLS:,} cells, zeros included"
        raise InputError(f"{what} has {n_rows:,} rows by {n_columns:,} columns and {limit}; use fewer rows or columns")


def check_bytes(n_bytes: int, what: str) -> None:
    if n_bytes > MAX_BYTES:
        limit = f"the limit of {MAX_BYTES / 2**30:g} GiB"
        raise InputError(f"{what} holds more than {limit} once decompressed; use a sample of the rows")
