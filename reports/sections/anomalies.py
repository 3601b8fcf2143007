"""The Anomalies section: the scores' distribution, and the most anomalous rows with the cell at fault."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...api.operations import SCORE
from ...data.result import NONE
from ...models.formatting import percent, plural, quote, truncate
from ...models.report_rows import ODDEST, ReportRows, ScoreHistogram, report_rows
from .. import checks
from ..context import ReportContext
from ..page import charts, images
from ..page.blocks import Cell, Chart, Charts, Content, Finding, Strip, Strips, Table, doubt, number, trust
from .tables import ShownRow, row_table, written_text

_SHOWN_ROWS = 10  # further odd rows are folded away
_THRESHOLDS = (0.5, 0.8, 1, 1.2, 1.5, 2)
_MIN_CHECK_ROWS, _MAX_CHECK_ROWS = 20, 2000
_MAX_ANOMALY_RATE = 0.05  # where 1% is the aim
_MIN_AUC = 0.6
_LOWERED = {"Line": "line", "Row": "row"}  # within a sentence


def anomalies_section(context: ReportContext) -> Content:
    """Show the oddest of the given rows, or else of the training file, and check the scores."""
    if not context.serves("reconstruct"):
        return
    scores = _score_in_time(context)
    rows = _ranked_rows(context, scores)
    assert rows.histogram and rows.scores is not None
    yield _anomaly_rate(context, rows, rows.histogram)
    yield from _check_false_alarms(context, ScoreHistogram.of(scores))
    if context.columns:
        yield from _check_shuffled_rows(context)
    highest = rows.oddest_first(max(rows.histogram.over(1), _SHOWN_ROWS))
    show = {"table": _oddest_rows, "image": _oddest_images, "ratings": _oddest_users}[context.schema.kind]
    yield from show(context, rows, highest, rows.scores[highest])
    yield from _score_distribution(rows.histogram, context.noun)


def _score_in_time(context: ReportContext) -> np.ndarray:
    """The scores of the given or the held-out rows, with NaN for those that there was no time for."""
    wanted, rows = {context.engine.graph_of(SCORE): ["anomaly_scores"]}, context.all_rows
    fields, count, _ = context.budget.infer(context.engine, wanted, rows, context.seconds, context.order)
    scores = np.full(len(rows), np.nan, np.float32)
    scores[context.order[:count]] = fields["anomaly_scores"]
    return scores


def _ranked_rows(context: ReportContext, scores: np.ndarray) -> ReportRows:
    """Scored rows among which are the oddest. `scores` are those of the given or the held-out rows."""
    if context.dataset:
        return ReportRows.of(context.dataset, context.manifest, context.order[:0], scores, ODDEST)
    stored = report_rows(context.store, context.manifest)
    if stored.histogram and stored.histogram.rows:
        return stored
    return ReportRows.held_out(context.store, context.manifest, scores)


def _anomaly_rate(context: ReportContext, rows: ReportRows, histogram: ScoreHistogram) -> Finding:
    noun, over, is_stored = context.noun, histogram.over(1), not (context.dataset or rows.is_held_out)
    whole = plural(rows.total, f"held-out {noun}" if rows.is_held_out else noun)
    whole += " of the training data" if is_stored else ""
    among = f"a random {histogram.rows:,} of the {whole}" if histogram.rows < rows.total else f"all {whole}"
    flagged = f"{over:,} ({percent(over / histogram.rows)}) {'is' if over == 1 else 'are'}"
    evidence = f"Odd means a score over 1, which about 1% of fresh {noun}s like the training data get."
    if histogram.rows < rows.total:
        evidence += " The others were not scored; `latentry score --top` ranks them all."
    if is_stored and "int8" in context.manifest.metrics:
        evidence += " They were counted before the model was quantised."
    return Finding(f"Of {among}, {flagged if over else 'none is'} odd.", evidence)


def _check_false_alarms(context: ReportContext, histogram: ScoreHistogram) -> Content:
    """On the given or the held-out rows, since those that the model learned from would flatter it."""
    noun, dataset, over = context.noun, context.dataset, histogram.over(1)
    if over >= max(5, _MAX_ANOMALY_RATE * histogram.rows):
        which = "them" if dataset else f"the held-out {noun}s"
        evidence = f"{percent(over / histogram.rows)} of {which} are odd, where about 1% should be."
        if dataset and dataset.fingerprint != context.manifest.fingerprint:
            yield doubt(f"These {noun}s are unlike the training data.", evidence)
        else:
            yield doubt(f"It flags too many ordinary {noun}s.", evidence)


def _score_distribution(histogram: ScoreHistogram, noun: str) -> Content:
    chart = Chart("", charts.score_histogram(histogram), charts.SCORE_KEYS)
    yield Charts([chart], title=f"How many {noun}s have each score", half=True)
    counts = {f"{threshold:g}": histogram.over(threshold) for threshold in _THRESHOLDS}
    rows = [[name, number(f"{n:,}"), number(percent(n / histogram.rows))] for name, n in counts.items()]
    yield Table(["A score over", "Flags", "Share"], rows, title="What a threshold would flag", half=True)


def _check_shuffled_rows(context: ReportContext) -> Content:
    rows = context.rows_for_check(_MAX_CHECK_ROWS)
    if context.schema.width < 2 or len(rows) < _MIN_CHECK_ROWS:
        return
    auc = checks.shuffled_rows_auc(context.engine, rows, np.random.default_rng(0))
    evidence = f"A row of shuffled cells outscores a real one {percent(auc)} of the time; chance is 50%."
    if auc < _MIN_AUC:
        yield doubt("It barely notices cells that do not belong together.", evidence)
    else:
        yield trust("It notices cells that do not belong together.", evidence)


def _places(rows: ReportRows, at: np.ndarray) -> dict[str, list[str]]:
    """What finds these rows in their file, by its heading: a line or a number, and an id."""
    places = {name.capitalize(): list(map(str, numbers[at])) for name, numbers in rows.places.items()}
    if rows.id_name and rows.ids:
        heading = f"{rows.id_name} (id)" if rows.id_name in (*places, "Score") else rows.id_name
        places[heading] = [truncate(rows.ids[row], 200) for row in at]
    return places


def _numbering(rows: ReportRows, noun: str) -> str:
    return f" {noun.capitalize()}s are counted from 0, in the order read." if "row" in rows.places else ""


def _oddest_rows(context: ReportContext, rows: ReportRows, at: np.ndarray, scores: np.ndarray) -> Content:
    values, places, rules = rows.values[at], _places(rows, at), context.manifest.rules
    columns = [rows.cells.get(column.name) for column in context.columns]
    reasons, groups = checks.reasons(context.engine, values), []
    for rank, (row, own) in enumerate(zip(at, reasons, strict=True)):
        written = [cells[row] if cells else "withheld" for cells in columns]
        # The fault is also named beside the score, since in a wide table the cell itself is out of sight.
        name, fault = _fault(context, own[0], written)
        place = {heading: cells[rank] for heading, cells in places.items()}
        lead = [
            *map(Cell, place.values()),
            number(f"{scores[rank]:.2f}"),
            Cell(truncate(name, 40), fault, "passage"),
        ]
        groups.append([ShownRow(lead, values[rank], own["column"][own["column"] != NONE].tolist(), written)])
        if not rank and scores[0] > 1:
            where = ", ".join(f"{_LOWERED.get(heading, heading)} {cell}" for heading, cell in place.items())
            oddest = f"oddest ({where})" if where else "oddest"
            yield Finding(f"In the {oddest}, {quote(name)} is {fault}.", summary_only=True)

    # A wide table keeps the columns at fault, and then the others of the rules that are broken.
    in_rules = {name for rule in reasons["rule"][:, 0] if rule != NONE for name in rules[rule].columns}
    preferred = reasons["column"][:_SHOWN_ROWS, 0].tolist()
    preferred += [index for index, column in enumerate(context.columns) if column.name in in_rules]
    leads, caption = (
        [*places, "Score", "At fault"],
        f"The cells at fault are marked.{_numbering(rows, 'row')}",
    )
    yield from _folding(row_table(context, leads, groups, "The oddest rows", caption, preferred), "row")


def _fault(context: ReportContext, reason: np.void, written: Sequence[str]) -> tuple[str, str]:
    """The column that a reason names, and what is wrong there. `written` are its row's cells."""
    name, fault = context.columns[reason["column"]].name, _describe(context, reason, written)
    if reason["rule"] == NONE:
        return name, fault
    return name, f"{fault}, by the rule {quote(context.manifest.rules[reason['rule']].text)}"


def _describe(context: ReportContext, reason: np.void, written: Sequence[str]) -> str:
    text, at, value = context.cell_text, int(reason["column"]), reason["value"]
    given, wanted = written_text(written[at]), text(at, reason["expected"])
    if context.columns[at].kind == "text":
        return quote(given) if written[at] else given
    if reason["outlier"]:
        return f"{given}, where {text(at, context.columns[at].typical)} is typical"
    is_as_expected = wanted == text(at, value)
    if not context.scaler.is_number[at]:
        given, wanted = quote(given) if written[at] else given, quote(wanted)
    return given if is_as_expected else f"{given}; it expected {wanted}"


def _oddest_images(context: ReportContext, rows: ReportRows, at: np.ndarray, scores: np.ndarray) -> Content:
    schema, shown = context.schema, at[:_SHOWN_ROWS]
    assert schema.kind == "image"
    values, places = rows.values[shown].astype(schema.dtype), _places(rows, at)
    ranks, texts = [f"#{rank + 1}" for rank in range(len(at))], [f"{score:.2f}" for score in scores]
    expected, errors = context.engine.infer("reconstruct", ["outputs", "column_errors"], values).values()
    strips = [
        Strip("Image", images.thumbnails(schema, values), ranks if places else ()),
        Strip("Expected", images.thumbnails(schema, expected)),
        Strip("Fault and score", images.error_maps(schema, errors), texts),
    ]
    yield Strips(strips, title="The oddest images", caption="Bright pixels are those at fault.")
    if places:  # in a table, since a file's name does not fit under its image
        columns = {"Image": list(map(Cell, ranks)), **places, "Score": list(map(number, texts))}
        yield from _listing(context, rows, columns, "Where they are")


def _oddest_users(context: ReportContext, rows: ReportRows, at: np.ndarray, scores: np.ndarray) -> Content:
    if places := _places(rows, at):
        counts = np.count_nonzero(~np.isnan(rows.values[at]), axis=1)
        figures = {
            "Score": [number(f"{score:.2f}") for score in scores],
            "Ratings": [number(f"{count:,}") for count in counts],
        }
        yield from _listing(context, rows, places | figures, "The oddest users")


def _listing(
    context: ReportContext, rows: ReportRows, columns: Mapping[str, Sequence[Cell | str]], title: str
) -> Content:
    lines = list(zip(*columns.values(), strict=True))
    table = Table(list(columns), lines, title=title, caption=_numbering(rows, context.noun).strip())
    yield from _folding(table, context.noun)


def _folding(table: Table, noun: str) -> Content:
    """The table's first rows, and then the others, folded away."""
    yield replace(table, rows=table.rows[:_SHOWN_ROWS])
    if further := table.rows[_SHOWN_ROWS:]:
        title = f"The next {plural(len(further), f'odd {noun}')}"
        yield replace(table, rows=further, title=title, caption="", folded=True)
