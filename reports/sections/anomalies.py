"""The anomaly scores' distribution, and the oddest rows with the cell at fault."""

import numpy as np

from .. import trials
from ..pacing import answers
from ..page import charts, colours, pictures
from ..page.blocks import Block, Cell, Chart, Charts, Finding, Key, Section, Strip, Strips, Table
from ..page.wording import counted, named, percent
from ..study import Study
from .rows import Line, columns_of, row_table, spelled

_ODDEST = 10
_TRIED_ROWS = 2000
_TOO_MANY = 0.05  # of the rows, where 1% is the aim
_FEEBLE_AUC = 0.6


def anomalies(study: Study) -> Section | None:
    if not study.serves("reconstruct"):
        return None
    engine, noun = study.engine, study.noun
    scored = answers(engine, {"reconstruct": ["anomaly_scores"]}, study.every_row, study.order, study.seconds)
    scores = scored.fields["anomaly_scores"]
    over, oddest = int((scores > 1).sum()), np.argsort(-scores, kind="stable")[:_ODDEST]
    places = study.order[oddest]
    rows = study.every_row[places].astype(study.schema.dtype)
    rebuilt = engine.infer("reconstruct", ["outputs", "column_errors"], rows)

    among = counted(len(scores), noun)
    among = f"a random {among}" if len(scores) < len(study.every_row) else f"the {among}"
    count = f"{over:,} of {among} ({percent(over / len(scores))})" if over else f"None of {among}"
    found = f"{count} {'is odd, with a score' if over <= 1 else 'are odd, with scores'} over 1."
    keys = [Key("ordinary", colours.BLUE), Key("odd", colours.RED)]
    caption = f"About 1% of fresh {noun}s like the training data score over 1."
    blocks: list[Block] = [
        Charts([Chart(f"How many {noun}s have each score", charts.scores(scores), keys, None, caption)])
    ]
    numbers = f" {noun.capitalize()}s are counted from 0, in the order read." if study.dataset else ""

    if columns := columns_of(study):
        faults = rebuilt["column_errors"].argmax(1)
        blocks.append(_table(study, rows, places, scores[oddest], rebuilt["outputs"], faults, numbers))
        if over and not np.isnan(rows[0, at := faults[0]]):
            given, expected = (
                spelled(study, at, rows[0, at], exact=True),
                spelled(study, at, rebuilt["outputs"][0, at]),
            )
            if given != expected:
                found += f" In the oddest, {named(columns[at].name)} is {given} where it expected {expected}."
    elif study.schema.kind == "image":
        strips = [
            Strip(
                "Image", pictures.pictures(study.schema, rows), [f"#{at}" for at in places] if numbers else ()
            ),
            Strip("Expected", pictures.pictures(study.schema, rebuilt["outputs"])),
            Strip(
                "Fault and score",
                pictures.errors(study.schema, rebuilt["column_errors"]),
                [f"{s:.2f}" for s in scores[oddest]],
            ),
        ]
        blocks.append(
            Strips(strips, title="The oddest images", caption=f"Bright pixels are those at fault.{numbers}")
        )
    return Section("Anomalies", [Finding(found), *_rate(study, over, len(scores)), *_trial(study)], blocks)


def _table(
    study: Study,
    rows: np.ndarray,
    places: np.ndarray,
    scores: np.ndarray,
    expected: np.ndarray,
    faults: np.ndarray,
    numbers: str,
) -> Table:
    groups = []
    for row, place, score, guess, at in zip(rows, places, scores, expected, faults.tolist(), strict=True):
        wanted = spelled(study, at, guess[at])
        note = f"expected {wanted}" if wanted != spelled(study, at, row[at]) else ""
        lead = [Cell(f"{score:.2f}", style="number"), Cell(columns_of(study)[at].name, style="prose")]
        groups.append([Line([Cell(str(place), style="faint")] * bool(numbers) + lead, row, {at: note})])
    leads = ["Row"] * bool(numbers) + ["Score", "At fault"]
    return row_table(
        study, leads, groups, "The oddest rows", f"The cell that fits its row least is marked.{numbers}"
    )


def _rate(study: Study, over: int, count: int) -> list[Finding]:
    if over < max(5, _TOO_MANY * count):
        return []
    text = f"These {study.noun}s are unlike the training data: {percent(over / count)} are odd, not about 1%."
    return [Finding(text, "doubt")]


def _trial(study: Study) -> list[Finding]:
    """With no labels, anomalies are made: rows whose cells are each ordinary, but come from other rows."""
    if len(columns_of(study)) < 2 or len(study.rows) < 20:
        return []
    auc = trials.mismatched_auc(study.engine, study.affordable(_TRIED_ROWS), np.random.default_rng(0))
    evidence = f"a row of shuffled cells outscores a real one {percent(auc)} of the time, where chance is 50%"
    if auc < _FEEBLE_AUC:
        return [Finding(f"It barely notices cells that do not belong together: {evidence}.", "doubt")]
    return [Finding(f"It notices cells that do not belong together: {evidence}.", "good")]
