"""Rewriting a formula's terms."""

from collections.abc import Collection, Iterator
from itertools import product

from ..rules import Factor, Term


def plain(column: int, coefficient: float = 1.0) -> Term:
    """A term of one column."""
    return Term(coefficient=coefficient, factors=(Factor(column=column),))


def columns_of(terms: Collection[Term]) -> list[int]:
    """The columns that stand in `terms`."""
    return [factor.column for term in terms for factor in term.factors]


def scaled(terms: Collection[Term], by: float) -> tuple[Term, ...]:
    """`terms` times a number."""
    return tuple(Term(coefficient=float(f"{t.coefficient * by:.15g}"), factors=t.factors) for t in terms)


def factorised(terms: list[Term]) -> tuple[Term, ...]:
    """Write `a * b - a * b * c` as `a * b * (1 - c)`, wherever that can be done.

    There are no terms if a column would still stand in them twice.
    """
    for longer, shorter in product(sorted(terms, key=_last_columns), terms):
        extra = set(longer.factors) - set(shorter.factors)
        if len(extra) == 1 and set(shorter.factors) < set(longer.factors):
            factor, scale = extra.pop(), longer.coefficient / shorter.coefficient
            if factor == Factor(column=factor.column):
                rate = Factor(column=factor.column, offset=1, scale=float(f"{scale:.9g}"))
                merged = Term(coefficient=shorter.coefficient, factors=(*shorter.factors, rate))
                return factorised([merged, *(term for term in terms if term not in (longer, shorter))])
    columns = columns_of(terms)
    ordered = sorted(terms, key=lambda term: (term.coefficient < 0, term.factors[0].column))
    return tuple(ordered) if len(set(columns)) == len(columns) else ()


def _last_columns(term: Term) -> tuple[int, int]:
    """An order in which `a (1 + b) (1 + c)`, multiplied out, is factorised by one column throughout."""
    return any(factor.offset for factor in term.factors), len(term.factors)


def rearranged(target: int, terms: tuple[Term, ...]) -> Iterator[tuple[int, tuple[Term, ...]]]:
    """The relation solved for each column that is a term by itself, or a factor of the only term."""
    for term in terms:
        bare = [factor for factor in term.factors if not factor.offset]
        if len(term.factors) == 1 and bare:
            rest = [plain(target), *scaled([other for other in terms if other is not term], -1)]
            yield bare[0].column, factorised([*scaled(rest, 1 / term.coefficient)])
        elif len(terms) == 1:
            for solved in bare:
                moved = [Factor(column=target, power=solved.power)]
                moved += [
                    factor.model_copy(update={"power": -solved.power * factor.power})
                    for factor in term.factors
                    if factor is not solved
                ]
                moved.sort(key=lambda factor: (-factor.power, factor.offset, factor.column))
                if moved[0].power == 1:
                    yield (
                        solved.column,
                        scaled([Term(factors=tuple(moved))], term.coefficient**-solved.power),
                    )
