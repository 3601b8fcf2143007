"""A version's nearest-neighbour index: the codes of its training rows and of the rows that were added.

index.py       `Index`: searches, follows the log of added rows, and adds to it
contents.py    a version's segments, and how they follow that log
rows.py        reads a file's rows with their ids
additions.py   added rows as they are stored, and as any version encodes them
segment.py     some rows' ids and codes, and their file
search.py      searches all the segments as one
neighbours.py  exact or approximate search among codes, with faiss
duplicates.py  near-duplicates, and their threshold

Only `index.py` is imported with the package, since the others load faiss and pyarrow.
"""

from .index import Added, Index

__all__ = ["Added", "Index"]
