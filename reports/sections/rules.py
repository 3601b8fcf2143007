"""The Rules section: the rules that training found, and how many real and generated rows break each."""

import numpy as np

from ...metrics.labels import top_indices
from ...models.formatting import percent, plural, quote
from ..context import ReportContext
from ..page.blocks import Cell, Content, Finding, Table, doubt, number, trust

_SHOWN_RULES = 100
_MIN_BROKEN_ROWS, _MAX_BROKEN_SHARE = 5, 0.05  # beyond the share of training rows that break the rule


def rules_section(context: ReportContext) -> Content:
    """List the rules, and count the rows and the samples that break them."""
    if not (rules := context.manifest.rules):
        return
    broken = {"Rows": context.engine.broken_rules(context.rows)}
    count, breaking = len(context.rows), broken["Rows"].any(1)
    share = f"{breaking.sum():,} ({percent(breaking.mean())})" if breaking.any() else "none"
    verb = "break" if breaking.sum() > 1 else "breaks"
    yield Finding(f"It found {plural(len(rules), 'rule')}. Of {plural(count, 'row')}, {share} {verb} any.")

    counts = broken["Rows"].sum(0)
    excess = counts / count - [1 - rule.share for rule in rules]
    if (often := np.flatnonzero((excess > _MAX_BROKEN_SHARE) & (counts >= _MIN_BROKEN_ROWS))).size:
        at = often[excess[often].argmax()]
        evidence = f"{percent(counts[at] / count)} of them break {quote(rules[at].text)}."
        yield doubt(f"These rows often break {plural(len(often), 'rule')} of the training data.", evidence)

    if context.serves("generate"):
        broken["Samples"] = drawn = context.engine.broken_rules(context.samples)
        if drawn.any():
            worst, total = rules[drawn.sum(0).argmax()], plural(len(drawn), "sample")
            evidence = f"{drawn.any(1).sum():,} of {total} do, most often {quote(worst.text)}."
            yield doubt("Some generated rows break a rule.", evidence)
        else:
            yield trust("Generated rows obey every rule.", f"All of {plural(len(drawn), 'sample')} do.")
    yield _rules_table(context, broken)


def _rules_table(context: ReportContext, broken: dict[str, np.ndarray]) -> Table:
    """`broken` is `(rows, rules)` for each set of rows."""
    rules, counts = context.manifest.rules, np.stack([own.sum(0) for own in broken.values()], 1)
    shown = np.sort(top_indices(counts.sum(1), _SHOWN_RULES))
    lines: list[list[Cell | str]] = [
        [rules[at].text, number(percent(rules[at].share)), *(number(f"{count:,}") for count in counts[at])]
        for at in shown
    ]
    header = ["Rule", "Training rows that obey it", *(f"{name} that break it" for name in broken)]
    caption = "A row that breaks a rule scores over 1." if context.serves("reconstruct") else ""
    if len(shown) < len(rules):
        caption += f" These {len(shown)} of the {len(rules):,} rules are broken most."
    return Table(header, lines, title="The rules", caption=caption.strip())
