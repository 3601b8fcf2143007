"""Exact relations between columns: which of them to list, and solved for which column."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from ..rules import Formula, Term
from .algebra import rearranged
from .remainders import fit_exact
from .sample import Sample

Relation = tuple[Formula, ...]
"""The forms of one equation that hold exactly, the most natural first. It is empty if none does."""


def relation_of(sample: Sample, target: int, terms: tuple[Term, ...]) -> Relation:
    """The relation in which `terms` give `target`."""
    equations = [(target, terms), *rearranged(target, terms)] if terms else []
    equations = [
        (at, own) for at, own in equations if at not in sample.flags and not _divides(own, sample.flags)
    ]
    forms = filter(None, (fit_exact(sample, *equation) for equation in equations))
    return tuple(sorted(forms, key=lambda form: _awkwardness(sample, form)))


def is_rounded(sample: Sample, formula: Formula) -> bool:
    """Whether it holds only within the rounding of its target."""
    return formula.tolerance > sample.step(formula.target) / 4 > 0


def inversions(formula: Formula) -> int:
    """How many subtractions and divisions it has. A division counts for several."""
    return sum((term.coefficient < 0) + 4 * sum(f.power < 0 for f in term.factors) for term in formula.terms)


def has_constants(formula: Formula) -> bool:
    """Whether it has numbers in it, other than the 100 of a percentage."""
    plainest = (1, 100, 0.01) if len(formula.terms) == 1 and len(formula.columns) > 2 else (1,)
    return any(abs(term.coefficient) not in plainest for term in formula.terms) or formula.remainder[0] != 0


def independent(sample: Sample, relations: Iterable[Relation], determined: Collection[int]) -> list[Formula]:
    """The plainest relations that do not follow from each other, each solved for a column of its own."""
    free = {tuple(form for form in relation if form.target not in determined): None for relation in relations}
    kept: list[Relation] = []
    for relation in sorted(filter(None, free), key=lambda relation: _complexity(sample, relation[0])):
        if _oriented([*kept, relation]) is not None:
            kept.append(relation)
    return _oriented(kept, sample) or []


def _divides(terms: tuple[Term, ...], columns: Collection[int]) -> bool:
    return any(factor.power < 0 and factor.column in columns for term in terms for factor in term.factors)


def _oriented(relations: list[Relation], sample: Sample | None = None) -> list[Formula] | None:
    """A form of each relation, each after those that it needs. None if they cannot be put in such an order.

    A relation can come last if one of its targets is in no other. With a `sample`, natural forms are chosen.
    """
    left, chosen = dict(enumerate(relations)), []
    uses = Counter(at for relation in relations for at in relation[0].columns)
    while left:
        options = ((at, form) for at, relation in left.items() for form in relation if uses[form.target] == 1)
        if sample:
            options = iter(sorted(options, key=lambda option: _regret(sample, left[option[0]], option[1])))
        if not (option := next(options, None)):
            return None
        uses.subtract(left.pop(option[0])[0].columns)
        chosen.append(option[1])
    return chosen[::-1]


def _regret(sample: Sample, relation: Relation, form: Formula) -> tuple[float, ...]:
    """What it costs to settle for this form. A sum is as good either way round, unlike a product."""
    is_worse = form != relation[0]
    is_sum = all(len(term.factors) == 1 and abs(term.coefficient) == 1 for term in form.terms)
    return is_worse, is_worse and not is_sum, *_awkwardness(sample, form)


def _awkwardness(sample: Sample, form: Formula) -> tuple[float, ...]:
    """An order of the forms of a relation, in which the one that computed the column comes first."""
    step, variety = sample.step(form.target), len(sample.levels[form.target])
    is_loose = form.tolerance > 0.6 * step > 0
    # A column with few values, such as a rebate that is mostly 0, is a part and not the result.
    is_part = 2 * variety < max(len(sample.levels[at]) for at in form.columns)
    is_number, rounds = form.target not in sample.dates, is_rounded(sample, form)
    return is_loose, inversions(form), is_number, is_part, rounds, form.remainder[0] < 0, -form.target


def _complexity(sample: Sample, formula: Formula) -> tuple[float, ...]:
    """An order of relations, in which the links of a chain come before what follows from them."""
    digits = sum(len(f"{abs(term.coefficient):.6e}".split("e")[0].rstrip("0")) for term in formula.terms)
    coarseness = formula.tolerance / (np.ptp(sample.levels[formula.target]) or 1)
    # A column of 0 and 1 is there only if the formula without it is worse.
    size = sum(-1 if at in sample.flags else 1 for at in formula.columns)
    return has_constants(formula), size, digits, inversions(formula), coarseness
