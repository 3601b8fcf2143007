"""The Samples section: what the model generates, checked against real rows and for memorisation."""

from typing import Any

import numpy as np

from ...data.schema import ImageSchema
from ...data.schema.column_set import with_blanks
from ...metrics.detection import Detection, detect_samples
from ...metrics.labels import top_indices
from ...metrics.samples import column_distances, correlations
from ...models.formatting import join_words, percent, plural, quote, sigfig
from .. import checks
from ..context import ReportContext
from ..page import charts, images
from ..page.blocks import Cell, Chart, Charts, Content, Finding, Strip, Strips, Table, doubt, number, trust
from .tables import column_chart, named_row, pair_chart, row_table, two_keys

_REAL_ROWS = 5000
_STRIP_IMAGES, _SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_PAIRS = 10, 4, 24, 3
_MIN_EXPECTED = 10  # samples in a cluster: where fewer are expected, it may be empty by chance
_MIN_COVERAGE = 0.2  # of a cluster's expected samples
_MAX_COLUMN_DISTANCE = 0.1  # beyond what chance gives
_CLEAR_CORRELATION = 0.2
_MAX_CORRELATION_ERROR = 0.25  # relative to the correlations' mean size
_MIN_DISTANCE_RATIO = 0.7
_MAX_EXACT_COPIES = 0.02  # of the samples, beyond the share of held-out rows that equal a training row
_KEYS = two_keys("real", "generated")


def samples_section(context: ReportContext) -> Content:
    """Show generated images or rows, and check them."""
    if context.serves("generate") and context.schema.kind == "image":
        yield _sample_images(context, context.schema, context.samples)
        yield from _check_mode_coverage(context, context.samples)
    elif context.serves("generate") and context.schema.kind == "table":
        real, samples = context.rows[:_REAL_ROWS, : context.schema.width], context.samples
        lines = [named_row("Sample", row) for row in samples[:_SHOWN_ROWS]]
        yield row_table(context, [""], [lines], "Generated rows")
        calendar = checks.calendar_of(context.manifest, real)
        detection = detect_samples(calendar, context.unseen.rows, samples, quote)
        if detection:
            yield _detection_finding(detection)
        moving = calendar.moving(real, samples)
        yield from _check_columns(context, real, samples, moving)
        yield from _check_correlations(context, with_blanks(real, moving), samples, detection)
        if scores := context.manifest.metrics.get("copies"):
            yield from _check_memorisation(scores)


def _sample_images(context: ReportContext, schema: ImageSchema, samples: np.ndarray) -> Strips:
    if (condition := context.manifest.condition) is None:
        strip = Strip("Generated", images.thumbnails(schema, samples[: 3 * _STRIP_IMAGES]))
        return Strips([strip], caption="New images, drawn at random and not chosen.")
    strips = []
    for seed, value in enumerate(condition.values[:_STRIP_IMAGES]):
        rows = checks.generate(context.engine, count=_STRIP_IMAGES, seed=seed, condition=value)
        strips.append(Strip(str(value), images.thumbnails(schema, rows)))
    which = "each class" if len(strips) == len(condition.values) else f"the first {len(strips)} classes"
    return Strips(strips, caption=f"New images of {which} of {quote(condition.column)}, drawn at random.")


def _check_mode_coverage(context: ReportContext, samples: np.ndarray) -> Content:
    """A generator with mode collapse leaves out whole clusters."""
    wanted, clusters = {"cluster": ["clusters"]}, context.cluster_count
    fields, count, _ = context.budget.infer(context.engine, wanted, samples, context.seconds / 4)
    real, drawn = (np.bincount(own["clusters"], minlength=clusters) for own in (context.fields, fields))
    expected = real / real.sum() * count
    if (large := np.minimum(real, expected) >= _MIN_EXPECTED).sum() < 2:
        return
    if missed := np.flatnonzero(large & (drawn < _MIN_COVERAGE * expected)).tolist():
        names, due = join_words(list(map(str, missed))), expected[missed].sum()
        evidence = f"Of {count}, {drawn[missed].sum()} fall in cluster {names}, not about {due:.0f}."
        yield doubt("Generated images leave out some kinds of real one.", evidence)
    else:
        count = large.sum()
        evidence = f"Each of the {count} larger clusters gets some. That is no proof that they look real."
        yield trust("Generated images cover the clusters of the real ones.", evidence)


def _detection_finding(detection: Detection) -> Finding:
    rows = f"{plural(detection.rows, 'real row')} that the model did not learn"
    evidence = f"Boosted trees reach an AUC of {detection.auc:.2f} on {rows}; chance is 0.5."
    if detection.can_tell:
        clue = f"Their best clue is {detection.clue}."
        return doubt("A classifier can tell generated rows from real ones.", f"{evidence} {clue}")
    if detection.cannot_tell:
        return trust("A classifier can hardly tell generated rows from real ones.", evidence)
    luck = f"On so few, luck can give {detection.limit:.2f}."
    return doubt("The rows are too few to say whether generated ones look real.", f"{evidence} {luck}")


def _check_columns(
    context: ReportContext, real: np.ndarray, samples: np.ndarray, moving: list[int]
) -> Content:
    """The columns that are `moving` with the calendar are drawn, but not judged."""
    columns, distances = context.columns, column_distances(context.scaler, with_blanks(real, moving), samples)
    # Chance is the distance from as many samples as there are real rows to the other samples.
    few = min(len(real), len(samples) // 2)
    chance = column_distances(context.scaler, with_blanks(samples[:few], moving), samples[few:]).mean()
    worst, mean = top_indices(distances), distances.mean()
    failed = worst[distances[worst] > max(2.5 * chance, chance + _MAX_COLUMN_DISTANCE)].tolist()
    evidence = f"From 0 to 1, a column's gap is {mean:.2f} on average, where chance gives {chance:.2f}."
    if failed or mean > 1.25 * chance + _MAX_COLUMN_DISTANCE / 2:
        names = join_words([quote(columns[at].name) for at in failed or worst[:1]], 3)
        yield doubt(f"Generated rows are unlike real ones in {names}.", evidence)
    elif len(moving) < len(columns):
        yield trust("Column by column, generated rows are like real ones.", evidence)

    shown = [column_chart(context, at, real, samples) for at in np.sort(worst[:_SHOWN_COLUMNS])]
    caption = f"{plural(len(real), 'real row')} and {plural(len(samples), 'sample')}, without blanks."
    if len(shown) < len(columns):
        caption += f" These {len(shown)} of the {len(columns):,} columns differ most."
    yield Charts(shown, "compact", _KEYS, title="By column", caption=caption)


def _check_correlations(
    context: ReportContext, rows: np.ndarray, samples: np.ndarray, detection: Detection | None
) -> Content:
    real, drawn, pairs = correlations(context.scaler, rows, samples)
    # Leave out two values of one category, and any column that is blank in these rows.
    usable = (pairs[:, 0] != pairs[:, 1]) & ~np.isin(pairs, np.flatnonzero(np.isnan(rows).all(0))).any(1)
    if not usable.any():
        return
    real, drawn, pairs = real[usable], drawn[usable], pairs[usable]
    sizes, noise = np.maximum(np.abs(real), np.abs(drawn)), 1 / np.sqrt(len(rows))
    if (clear := sizes > max(_CLEAR_CORRELATION, 4 * noise)).any():
        size, gap = sizes[clear].mean(), np.abs(real - drawn)[clear].mean()
        note = f"The clear correlations are about {size:.2f}, and the two sets differ in them by {gap:.2f}."
        if gap >= max(_MAX_CORRELATION_ERROR * size, 1.5 * noise):
            yield doubt("Generated rows do not keep how the columns go together.", note)
        elif detection and detection.cannot_tell:  # impossible rows can have all the right correlations
            yield trust("Generated rows keep how the columns go together.", note)

    shown, remaining = [], pairs[top_indices(np.abs(real))]
    while len(remaining) and len(shown) < _SHOWN_PAIRS:  # the strongest pairs that share no column
        shown.append(pair_chart(context, remaining[0].tolist(), rows, samples))
        remaining = remaining[~np.isin(remaining, remaining[0]).any(1)]
    axis = charts.Axis("in real rows", (-1.05, 1.05), {-1: "-1", 0: "0", 1: "1"})
    every = charts.parity_plot(np.stack([real, drawn], 1), axis, "in generated rows")
    shown.append(Chart("The correlation of every pair", every, caption="On the line, the two agree."))
    caption = "The columns that go together most, on up to 1,000 rows and a category's commonest values."
    yield Charts(shown, "large", _KEYS, title="By pair", caption=caption)


def _check_memorisation(scores: dict[str, Any]) -> Content:
    """`scores` are the `memorisation_scores` that training stored."""
    ratio, exact, usual = scores["distance_ratio"], scores["exact"], scores["held_out_exact"]
    copies = f"{percent(exact)} of them equal a training row, against {percent(usual)} of held-out rows."
    note = copies if ratio is None else f"They lie {ratio:.2f} times as far from them as held-out rows do."
    if exact > usual * 1.2 + _MAX_EXACT_COPIES:
        yield doubt("Generated rows repeat training rows more often than real ones do.", copies)
    elif ratio is not None and ratio < _MIN_DISTANCE_RATIO:
        yield doubt("Generated rows crowd the training rows.", note)
    else:
        yield trust("Generated rows do not copy the training rows.", f"{note} That is no proof of privacy.")

    furthest, rows = max(scores["distance"], scores["held_out_distance"]) or 1, []
    for name, prefix in (("Generated", ""), ("Real, held out", "held_out_")):
        distance, exact = scores[f"{prefix}distance"], scores[f"{prefix}exact"]
        rows.append([name, Cell(sigfig(distance), bar=distance / furthest), number(percent(exact))])
    header = ["Rows", "Median distance to the nearest", "Equal to one"]
    caption = "Measured in training. Numbers count in standard deviations, and unlike categories as 1."
    yield Table(header, rows, title="Distance to the training rows", caption=caption)
