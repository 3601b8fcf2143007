"""A table's rules as lines for a terminal, which training and `latentry show` both print."""

from collections.abc import Sequence

from .manifest import RuleSummary

_LISTED_SIGNS = 8


def rule_lines(rules: Sequence[RuleSummary]) -> list[str]:
    """The rules between columns, then the first few signs, of which a wide table has one for each column."""
    signs = [rule for rule in rules if len(rule.columns) == 1]
    shown = [*(rule for rule in rules if len(rule.columns) != 1), *signs[:_LISTED_SIGNS]]
    lines = [f"{rule.percentage:>6}  {rule.text}" for rule in shown]
    if hidden := len(rules) - len(shown):
        lines.append(f"and {hidden:,} more about single columns, which --json lists")
    return lines
