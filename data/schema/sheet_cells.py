"""How a model's columns take a workbook's cells, which may show one thing and store another."""

import re
from collections.abc import Iterable

from ...api.layout import SheetCells
from .column import Column

_YEAR_1905 = -2_051_222_400  # in seconds since 1970
_STORED_FORM = re.compile(r"[\d.]+e\+1\d$|1899-12-3|1900-0|1904-01-0|\d{4}-\d\d-\d\d$")


def sheet_cells(columns: Iterable[Column]) -> dict[str, SheetCells]:
    """For each column, the reading that gives what it learned."""
    return {column.name: _reading(column) for column in columns}


def _reading(column: Column) -> SheetCells:
    if column.unit == "%":
        return "percentages"
    words = [value for value in column.values if isinstance(value, str)]
    # Release 0.1.0 learned a workbook's times as dates around 1900, every midnight as a bare date,
    # long numbers with an exponent, and its codes without their zeros.
    has_years = column.kind == "datetime" and "%y" in column.date_format.lower()
    if (has_years and column.mean < _YEAR_1905) or any(map(_STORED_FORM.match, words)):
        return "stored"
    digits = list(filter(str.isdecimal, words))
    lacks_zeros = len(set(map(len, digits))) > 1 and not any(word[0] == "0" != word for word in digits)
    return "codes" if words and not lacks_zeros else "times"
