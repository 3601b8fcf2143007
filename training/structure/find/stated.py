"""The rules that a user states: completed from the data, checked against it, and matched with found ones."""

import numpy as np

from ....api.errors import InvalidOption
from ...features.common_values import MIN_ROWS
from ..rules import DatePart, Formula, Implication, Lookup, Ordering, Rule, Sign, Term
from ..text import TIME_UNITS, is_plain_number
from .implications import in_states
from .lookups import Table, fit_date_part, fit_lookup
from .orderings import margin_of
from .periods import parts_of
from .privacy import sets_rare_value, without_rare_entries
from .remainders import excess, fit_exact, fit_remainder
from .sample import Sample, given

_MAX_REMAINDER = 0.5  # of the target's deviation


def is_same(one: Rule, other: Rule) -> bool:
    """Whether two rules say the same of the same columns, whichever way round and with whatever numbers."""
    if set(one.columns) != set(other.columns):
        return False
    if isinstance(one, Implication) and isinstance(other, Implication):
        return one.value == other.value if one.column == other.column else one.value in other.values
    return one.kind == other.kind or {one.kind, other.kind} == {"lookup", "date part"}


def complete(sample: Sample, rule: Rule) -> Rule:
    """Fill in what the text left to the data. Raises `InvalidOption` with the end of a sentence."""
    match rule:
        case Sign():
            values = rule.sign * given(sample.known[rule.column])
            obeys = values > 0 if rule.strict else values >= 0
        case Ordering():
            if sample.scale(rule.low) != sample.scale(rule.high):
                raise InvalidOption(f"compares a {sample.scale(rule.low)} with a {sample.scale(rule.high)}.")
            margin = margin_of(sample, *rule.columns, strict=rule.margin > 0)
            rule = rule.model_copy(update={"margin": margin})
            obeys = given(sample.known[rule.high] - sample.known[rule.low]) >= margin - 1e-6 * abs(margin)
        case Formula():
            rule, obeys = _complete_formula(sample, rule)
        case Lookup():
            table = Table.of(_keys(sample, rule.key, rule), sample.known[rule.target])
            # A key's first row obeys whatever it holds.
            obeys = np.arange((table.counts - 1).sum() or len(table.keys)) >= table.breaks.sum()
            rule = fit_lookup(sample, rule.key, rule.target, rule.part)
        case DatePart():
            rests = given(sample.known[rule.target] - _keys(sample, rule.date, rule))
            if len(rests) and not rule.offset:
                rule = fit_date_part(rule.date, rule.target, rule.part, rests)[0]
            obeys = rests == rule.offset
        case Implication():
            rule, obeys = _complete_implication(sample, rule)
    if not len(obeys):
        raise InvalidOption("applies to no row.")
    if obeys.mean() <= 0.5:
        raise InvalidOption(f"is broken by {1 - obeys.mean():.0%} of the rows that it applies to.")
    return _without_rare_values(sample, rule)


def _without_rare_values(sample: Sample, rule: Rule) -> Rule:
    if isinstance(rule, Lookup):
        kept = without_rare_entries(sample, rule)
    else:
        kept = None if isinstance(rule, Implication) and sets_rare_value(sample, rule) else rule
    if kept is None:
        raise InvalidOption(
            f"would put values into samples that under {MIN_ROWS} rows have, or only one holder of an "
            "identifier; leave it out."
        )
    return kept


def _keys(sample: Sample, at: int, rule: Lookup | DatePart) -> np.ndarray:
    if rule.part is None:
        return sample.known[at]
    if rule.part not in (parts := parts_of(sample, at, sample.known[at])):
        raise InvalidOption(f"needs the {rule.part}, which that column does not have.")
    return parts[rule.part]


def _complete_formula(sample: Sample, rule: Formula) -> tuple[Formula, np.ndarray]:
    target, terms, step = rule.target, _in_fitting_units(sample, rule), sample.step(rule.target)
    exact = fit_exact(sample, target, terms, is_stated=True) if rule.is_exact else None
    if exact and (not rule.remainder[0] or np.isclose(rule.remainder[0], exact.remainder[0])):
        rule = exact
    elif any(rule.remainder):
        rule = rule.model_copy(update={"terms": terms, "tolerance": step / 2 + 1e-9})
    elif fitted := fit_remainder(sample, target, terms):
        rule, share = fitted
        if share > _MAX_REMAINDER:
            raise InvalidOption(
                f"is broken by most rows: its remainder varies {share:.0%} as much as its result."
            )
    return rule, excess(sample, rule) <= 0


def _in_fitting_units(sample: Sample, rule: Formula) -> tuple[Term, ...]:
    """The terms, converted where they mix times with numbers, as `nights = end - start` does."""
    is_number = sample.columns[rule.target].is_numeric

    def converted(seconds: float) -> tuple[Term, ...]:
        return tuple(
            term
            if all(is_plain_number(sample.columns[factor.column]) for factor in term.factors) == is_number
            else Term(coefficient=term.coefficient * seconds ** (1 - 2 * is_number), factors=term.factors)
            for term in rule.terms
        )

    def error(terms: tuple[Term, ...]) -> float:
        errors = given(abs(sample.known[rule.target] - sample.evaluate(terms)))
        return errors[: len(errors) * 9 // 10 + 1].sum()

    return (
        rule.terms
        if any(rule.remainder) and rule.is_relative
        else min(map(converted, TIME_UNITS.values()), key=error)
    )


def _complete_implication(sample: Sample, rule: Implication) -> tuple[Implication, np.ndarray]:
    effect = in_states(sample, rule.column, (rule.value,), sample.cells[rule.column])
    if not rule.values:
        table = Table.of(sample.known[rule.other], effect)
        is_listed = (table.values == 1) & (rule.is_exact | ~table.is_mixed)
        rule = rule.model_copy(update={"values": tuple(table.keys[is_listed].tolist())})
    cause = in_states(sample, rule.other, rule.values, sample.cells[rule.other])
    applies = ~np.isnan(cause + effect) & ((cause == 1) | (rule.is_exact & (effect == 1)))
    return rule, (cause == effect)[applies]
