"""What a file may hold. Anything larger is refused before memory is spent on it."""

MAX_RECORD_BYTES = 16 * 2**20
"""One line, one quoted CSV record or one document."""
MAX_COLUMNS = 50_000
"""Columns of a table."""
MAX_SPARSE_COLUMNS = 2**26
MAX_LEVELS = 1_000
"""Distinct values in a categorical column."""
MAX_CLASSES = 1_000
