"""Words: the form in which they are compared, and those that stand for a gap, for true and for false."""

import re
from typing import Any

from ...api.names import tidy
from .numerals import narrowed

# These and the booleans are compared in lower case.
GAPS = frozenset(
    {"", "?", "??", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)"}
    | {"\\n", "none", "nil", "missing", "n.d.", ".", "..", "...", "…", "-", "--", "---", "\u2013", "—", ":"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!", "#error!"}
    # Excel translates its errors: into German, French, Spanish, Portuguese, Italian and Dutch.
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/d", "#¡div/0!", "#¡valor!"}
    | {"#¡ref!", "#¡num!", "#¿nombre?", "#valor!", "#núm!", "#nome?", "#valore!", "#rif!", "#n/b", "#deel/0!"}
    | {"#waarde!", "#verw!", "#getal!", "#naam?"}
)

TOTALS = r"(?i)^((grand |sub-?)?totals?|totaal|totale|sum|summe|gesamt|average|mean):?$"
"""How a row that sums the others starts."""

_POINT_ZERO = re.compile(r"^(\d+)\.0+$")

BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
TRUTH = {word: float(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}


def as_id(cell: Any) -> str:
    """A user's or an item's id as text. A column of whole numbers with a gap is often saved as 7.0."""
    return "" if cell != cell else _POINT_ZERO.sub(r"\1", as_word(cell))


def as_word(cell: Any) -> str:
    """A cell of any type as the text that a category would list. A gap is empty."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else tidy(str(narrowed(cell) if isinstance(cell, float) else cell))
