"""Which columns the rules derive from which."""

from collections import defaultdict

from ..rules import DatePart, Formula, Implication, Lookup, Rule


class TakenRules:
    """The rules that have been taken, which derive no column twice and none from itself.

    Their equations are therefore triangular, so that none follows from the others.
    """

    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.determined: set[int] = set()
        self._children: defaultdict[int, set[int]] = defaultdict(set)

    def descendants(self, column: int) -> set[int]:
        """`column`, and all that is derived from it."""
        found, unvisited = {column}, [column]
        while unvisited:
            children = self._children[unvisited.pop()] - found
            found |= children
            unvisited += children
        return found

    def add(self, rule: Formula | Lookup | DatePart | Implication) -> bool:
        """Take `rule` if it fits with the others, and say whether it did."""
        is_implication = isinstance(rule, Implication)
        target = rule.column if is_implication else rule.target
        sources = set(rule.columns) - {target}
        if sources & self.descendants(target) or (target in self.determined and not is_implication):
            return False
        for source in sources:
            self._children[source].add(target)
        if not is_implication:
            self.determined.add(target)
        self.rules.append(rule)
        return True
