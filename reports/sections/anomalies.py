"""The anomaly scores' distribution, and the oddest rows with the cell at fault."""

from typing import NamedTuple

import numpy as np

from ...data.schema import ImageSchema
from .. import trials
from ..page import charts, colours, pictures
from ..page.blocks import (
    Cell,
    Chart,
    Charts,
    Finding,
    Key,
    Section,
    Strip,
    Strips,
    Table,
    doubt,
    number,
    trust,
)
from ..page.wording import clipped, counted, named, percent
from ..study import Study
from .rows import Line, columns_of, row_table, spelled

_ODDEST = 10
_THRESHOLDS = (0.5, 0.8, 1, 1.2, 1.5, 2)
_TRIED_ROWS, _FEWEST_TRIED = 2000, 20
_TOO_MANY = 0.05  # of the rows, where 1% is the aim
_FEEBLE_AUC = 0.6
_REBUILT = 0.25  # a cell's loss: for a number, a miss of half a standard deviation


class _Odd(NamedTuple):
    place: int  # among all the rows
    score: float
    row: np.ndarray
    expected: np.ndarray
    errors: np.ndarray  # of each cell


def anomalies(study: Study) -> Section | None:
    if not study.serves("reconstruct"):
        return None
    engine, noun = study.engine, study.noun
    scored = study.pacer.answers(
        engine, {"reconstruct": ["anomaly_scores"]}, study.every_row, study.order, study.seconds
    )
    scores = scored.fields["anomaly_scores"]
    highest = np.argsort(-scores, kind="stable")[:_ODDEST]
    rows = study.every_row[places := study.order[highest]].astype(study.schema.dtype)
    rebuilt = engine.infer("reconstruct", ["outputs", "column_errors"], rows)
    oddest = list(map(_Odd, places, scores[highest], rows, *rebuilt.values()))

    over, among = int((scores > 1).sum()), counted(len(scores), noun)
    among = f"a random {among}" if len(scores) < len(study.every_row) else f"all {among}"
    found = f"Of {among}, {over:,} ({percent(over / len(scores))}) {'is' if over == 1 else 'are'} odd."
    rule = f"Odd means a score over 1, which about 1% of fresh {noun}s like the training data get."
    section = Section("Anomalies", [Finding(found if over else f"Of {among}, none is odd.", rule)])
    if over >= max(5, _TOO_MANY * len(scores)):
        evidence = f"{percent(over / len(scores))} of them are odd, where about 1% should be."
        is_fresh = study.dataset and study.dataset.fingerprint != study.manifest.fingerprint
        text = (
            f"These {noun}s are unlike the training data."
            if is_fresh
            else f"It flags too many ordinary {noun}s."
        )
        section.findings.append(doubt(text, evidence))

    keys = [Key("ordinary", colours.BLUE), Key("odd", colours.RED)]
    counts = [(limit, int((scores > limit).sum())) for limit in _THRESHOLDS]
    lines = [
        [f"{limit:g}", number(f"{count:,}"), number(percent(count / len(scores)))] for limit, count in counts
    ]
    section.blocks += [
        Charts(
            [Chart("", charts.scores(scores), keys)], title=f"How many {noun}s have each score", half=True
        ),
        Table(["A score over", "Flags", "Share"], lines, title="What a threshold would flag", half=True),
    ]
    counting = f" {noun.capitalize()}s are counted from 0, in the order read." if study.dataset else ""
    if study.schema.kind == "image":
        section.blocks.append(_images(study.schema, oddest, counting))
    elif study.schema.kind == "table":
        section.blocks.append(_table(study, oddest, counting))
        section.findings += _trial(study)
        if over:
            at, fault = _fault(study, oddest[0])
            section.highlights.append(
                Finding(f"In the oddest, {named(columns_of(study)[at].name)} is {fault}.")
            )
    return section


def _fault(study: Study, odd: _Odd) -> tuple[int, str]:
    """The column that fits its row least, and what is wrong with its cell.

    A row that is rebuilt well is odd for lying far out, so there it is the furthest number.
    """
    space, at = study.space, int(odd.errors.argmax())
    reach = np.abs(space.numbers(odd.row[None])[0])
    if odd.errors[at] < _REBUILT and reach.any():
        at = int(np.flatnonzero(space.is_number)[reach.argmax()])
        usual = spelled(study, at, columns_of(study)[at].typical)
        return at, f"{spelled(study, at, odd.row[at], exact=True)}, where {usual} is typical"
    given, expected = spelled(study, at, odd.row[at], exact=True), spelled(study, at, odd.expected[at])
    is_likeliest = expected == spelled(study, at, odd.row[at])
    if not space.is_number[at]:
        given, expected = named(given) if odd.row[at] >= 0 else given, named(expected)
    return at, given if is_likeliest else f"{given}; it expected {expected}"


def _table(study: Study, oddest: list[_Odd], counting: str) -> Table:
    groups = []
    for odd in oddest:
        at, fault = _fault(study, odd)
        # Beside the score too, since in a wide table the cell itself is out of sight.
        lead = [number(f"{odd.score:.2f}"), Cell(clipped(columns_of(study)[at].name, 40), fault)]
        groups.append(
            [Line([Cell(str(odd.place), style="faint"), *lead] if counting else lead, odd.row, [at])]
        )
    leads = ["Row", "Score", "At fault"] if counting else ["Score", "At fault"]
    caption = f"The cell that fits its row least is marked.{counting}"
    return row_table(study, leads, groups, "The oddest rows", caption)


def _images(schema: ImageSchema, oddest: list[_Odd], counting: str) -> Strips:
    places, scores, rows, expected, errors = map(np.array, zip(*oddest, strict=True))
    strips = [
        Strip("Image", pictures.pictures(schema, rows), [str(place) for place in places] if counting else ()),
        Strip("Expected", pictures.pictures(schema, expected)),
        Strip("Fault and score", pictures.errors(schema, errors), [f"{score:.2f}" for score in scores]),
    ]
    return Strips(strips, title="The oddest images", caption=f"Bright pixels are those at fault.{counting}")


def _trial(study: Study) -> list[Finding]:
    """With no labels, anomalies are made: rows whose cells are each ordinary, but come from other rows."""
    rows = study.affordable(_TRIED_ROWS)
    if study.schema.width < 2 or len(rows) < _FEWEST_TRIED:
        return []
    auc = trials.mismatched_auc(study.engine, rows, np.random.default_rng(0))
    evidence = f"A row of shuffled cells outscores a real one {percent(auc)} of the time; chance is 50%."
    if auc < _FEEBLE_AUC:
        return [doubt("It barely notices cells that do not belong together.", evidence)]
    return [trust("It notices cells that do not belong together.", evidence)]
