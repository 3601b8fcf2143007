"""Finds the rules that nearly all of a table's rows obey."""

from collections.abc import Sequence

import numpy as np

from ....api.errors import InvalidOption, quoted
from ....data.schema import TableSchema
from ....models.recipe import Inherited
from ..parsing import parse_rule
from ..rules import Ordering, Rule, Sign
from ..text import describe
from .formulas import find_formulas
from .implications import find_implications
from .lookups import find_date_parts, find_lookups
from .orderings import find_orderings
from .sample import MIN_ROWS, Sample
from .signs import find_signs
from .stated import complete, is_same
from .taken import TakenRules

MAX_RULES = 100  # that are found, beside signs
ALL = "all"


def find_rules(schema: TableSchema, values: np.ndarray) -> list[Rule]:
    """The rules of the encoded rows `values`, `(rows, columns)`."""
    return choose_rules(schema, values, (), ())


@np.errstate(all="ignore")  # blanks and divisions by zero give values that are not finite, and are skipped
def choose_rules(
    schema: TableSchema,
    values: np.ndarray,
    added: Sequence[str],
    dropped: Sequence[str],
    holders: np.ndarray | None = None,
) -> list[Rule]:
    """The rules that `--rule` adds, and then those that are found and that `--no-rule` does not drop."""
    named = [text for text in dropped if text.strip().lower() != ALL]
    wanted, unwanted = _parse(added, schema, "--rule"), _parse(named, schema, "--no-rule")
    sample, taken = Sample(schema, values, holders), TakenRules()
    stated, drops_all = _take_stated(wanted, sample, taken), len(named) < len(dropped)
    found = _find(sample, taken, stated) if sample.rows >= MIN_ROWS and not drops_all else []
    for text, rule in () if drops_all else unwanted:
        if not isinstance(text, Inherited):
            _check_drops(text, rule, wanted, found, schema)
    others = [*stated, *(rule for _, rule in unwanted)]
    kept = [rule for rule in found if not any(is_same(other, rule) for other in others)]
    signs = [rule for rule in kept if isinstance(rule, Sign)]
    return [*stated, *kept[: min(len(kept) - len(signs), MAX_RULES)], *signs]


def _find(sample: Sample, taken: TakenRules, stated: list[Rule]) -> list[Rule]:
    """Search family by family. One that says more goes first, and the later ones skip what it implies."""
    first, signs = len(taken.rules), list(find_signs(sample))
    for sign in signs:  # a cell that is known to be wrong counts against no other rule
        sample.known[sign.column, sign.sign * sample.known[sign.column] < 0] = np.nan
    find_date_parts(sample, taken)
    find_formulas(sample, taken)
    find_lookups(sample, taken)
    derived, last = taken.rules[first:], len(taken.rules)
    orderings = list(find_orderings(sample, taken, [rule for rule in stated if isinstance(rule, Ordering)]))
    find_implications(sample, taken)
    return [*derived, *orderings, *taken.rules[last:], *signs]


def _parse(texts: Sequence[str], schema: TableSchema, flag: str) -> list[tuple[str, Rule]]:
    """Each text with its rule. An inherited one lapses with its columns."""
    rules = []
    for text in texts:
        try:
            rules.append((text, parse_rule(text, schema, flag)))
        except InvalidOption:
            if not isinstance(text, Inherited):
                raise
    return rules


def _take_stated(wanted: list[tuple[str, Rule]], sample: Sample, taken: TakenRules) -> list[Rule]:
    stated: list[Rule] = []
    for text, rule in wanted:
        if any(is_same(rule, other) for other in stated):
            continue
        try:
            stated.append(rule := complete(sample, rule))
            if not isinstance(rule, Sign | Ordering) and not taken.add(rule):
                raise InvalidOption(
                    "derives a column that another --rule derives, or that it is derived from."
                )
        except InvalidOption as error:
            hint = " It is inherited; to drop it, give it to --no-rule." * isinstance(text, Inherited)
            raise InvalidOption(f"--rule {quoted(text, 120)} {error}{hint}") from None
    return stated


def _check_drops(
    text: str, rule: Rule, wanted: list[tuple[str, Rule]], found: list[Rule], schema: TableSchema
) -> None:
    """Refuse a `--no-rule` that would do nothing."""
    flag, added = f"--no-rule {quoted(text, 120)}", [own for own, other in wanted if is_same(rule, other)]
    if added and isinstance(added[0], Inherited):
        raise InvalidOption(
            f"{flag} is the inherited --rule {quoted(added[0], 120)}; to drop it, give that text."
        )
    if not added and not any(is_same(rule, other) for other in found):
        shared = sorted(found, key=lambda other: -len({*other.columns} & {*rule.columns}))[:3]
        near = [
            quoted(describe(other, schema), 120) for other in shared if {*other.columns} & {*rule.columns}
        ]
        hint = f"the nearest {'are' if near[1:] else 'is'} {', '.join(near)}" if near else "leave it out"
        raise InvalidOption(f"{flag} matches no rule that was found; {hint}.")
