"""How much is read at a time, and at most."""

from ...api.errors import TooLarge

BLOCK_CELLS = 1_000_000
"""About how many cells are in memory at a time while a file streams."""
MAX_COLUMNS = 20_000
MAX_EMPTY_LINES = 2_000_000
"""Beyond three for each row. A spreadsheet may save all its 1,048,576 lines."""
MAX_OTHER_LINES = 100_000
"""Titles, notes and totals, beyond three for each row."""
MAX_TABLE_CELLS = 250_000_000
MAX_IMAGE_CELLS = 2_000_000_000


def check_size(name: str, cells: int, limit: int, fix: str) -> None:
    if cells > limit:
        raise TooLarge(
            f"There are about {cells:,} cells in {name}, and training takes at most {limit:,}; {fix}."
        )
