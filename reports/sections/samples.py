"""What the model generates. A table's samples are set beside real rows."""

from typing import Any

import numpy as np

from ...api.operations import GenerateOptions
from ...data.schema import ImageSchema
from .. import sample_quality
from ..page import charts, pictures
from ..page.blocks import Cell, Chart, Charts, Finding, Section, Strip, Strips, Table, doubt, number, trust
from ..page.charts import Axis
from ..page.wording import counted, figure, listed, named, percent
from ..study import Study
from . import distributions
from .rows import columns_of, line, row_table

_SAMPLES, _REAL_ROWS = 3000, 5000
_SAMPLE_IMAGES = 500
_ACROSS = 10
_FEW_IN_A_CLUSTER = 10  # samples: with fewer expected, none could be chance
_NEGLECTED = 0.2  # of a cluster's due
_MOST_COLUMNS = 24
_SHOWN_ROWS = 4
_PAIRS = 3
_CLEAR = 0.2  # a correlation
_MISSED = 0.25  # of its size
_WIDE_GAP = 0.1  # beyond what chance gives
_CROWDING = 0.7  # a distance ratio
_COPIES = 0.02  # of the samples, beyond the share of real rows that repeat one
_KEYS = distributions.keys("real", "generated")


def samples(study: Study) -> Section | None:
    section = Section("Samples")
    if study.serves("generate") and study.schema.kind == "image":
        made = study.pacer.generated(study.engine, _SAMPLE_IMAGES, study.seconds / 4)
        section.blocks.append(_images(study, study.schema, made))
        section.findings += _variety(study, made)
    elif study.serves("generate") and study.schema.kind == "table":
        made = study.pacer.generated(study.engine, _SAMPLES, study.seconds / 2)
        lines = [line("Sample", row) for row in made[:_SHOWN_ROWS]]
        section.blocks.append(row_table(study, [""], [lines], "Generated rows"))
        _add_columns(study, made, section)
        _add_pairs(study, made, section)
        if copies := study.manifest.metrics.get("copies"):
            section.findings.append(_copying(copies))
            section.blocks.append(_distances(copies))
    return section if section.blocks else None


def _images(study: Study, schema: ImageSchema, made: np.ndarray) -> Strips:
    condition = study.manifest.condition
    if condition is None:
        strip = Strip("Generated", pictures.pictures(schema, made[: 3 * _ACROSS]))
        return Strips([strip], caption="New images, drawn at random and not chosen.")
    strips = []
    for seed, value in enumerate(condition.values[:_ACROSS]):
        chunks = study.engine.generate(GenerateOptions(count=_ACROSS, seed=seed, condition=value))
        strips.append(
            Strip(
                str(value), pictures.pictures(schema, np.vstack([each.fields["outputs"] for each in chunks]))
            )
        )
    which = "each class" if len(strips) == len(condition.values) else f"the first {len(strips)} classes"
    return Strips(strips, caption=f"New images of {which} of {named(condition.column)}, drawn at random.")


def _variety(study: Study, made: np.ndarray) -> list[Finding]:
    """A generator that has collapsed leaves out whole clusters."""
    found = study.pacer.answers(
        study.engine, {"cluster": ["clusters"]}, made, np.arange(len(made)), study.seconds / 4
    )
    real, drawn = (
        np.bincount(own["clusters"], minlength=study.cluster_count) for own in (study.fields, found.fields)
    )
    due = real / real.sum() * found.rows
    if (judged := np.minimum(real, due) >= _FEW_IN_A_CLUSTER).sum() < 2:
        return []
    if missed := np.flatnonzero(judged & (drawn < _NEGLECTED * due)).tolist():
        where = f"cluster {listed([str(cluster) for cluster in missed])}"
        evidence = (
            f"Of {found.rows}, {drawn[missed].sum()} fall in {where}, not about {due[missed].sum():.0f}."
        )
        return [doubt("Generated images leave out some kinds of real one.", evidence)]
    evidence = f"Each of the {judged.sum()} larger clusters gets some. That is no proof that they look real."
    return [trust("Generated images cover the clusters of the real ones.", evidence)]


def _add_columns(study: Study, made: np.ndarray, section: Section) -> None:
    columns, real = columns_of(study), study.rows[:_REAL_ROWS]
    gaps = sample_quality.column_gaps(study.space, real, made)
    # As few samples as there are real rows differ from the other samples by chance alone.
    few = min(len(real), len(made) // 2)
    chance = sample_quality.column_gaps(study.space, made[:few], made[few:]).mean()
    worst = np.argsort(-gaps, kind="stable")
    off = worst[gaps[worst] > max(2.5 * chance, chance + _WIDE_GAP)].tolist()
    evidence = (
        f"From 0 to 1, a column's gap is {gaps.mean():.2f} on average, where chance gives {chance:.2f}."
    )
    if off or gaps.mean() > 1.25 * chance + _WIDE_GAP / 2:
        names = listed([named(columns[at].name) for at in off or worst[:1]], 3)
        section.findings.append(doubt(f"Generated rows are unlike real ones in {names}.", evidence))
    else:
        section.findings.append(trust("Column by column, generated rows are like real ones.", evidence))

    shown = [distributions.by_column(study, at, real, made) for at in np.sort(worst[:_MOST_COLUMNS])]
    caption = f"{counted(len(real), 'real row')} and {counted(len(made), 'sample')}, without blanks."
    if len(shown) < len(columns):
        caption += f" These {len(shown)} of the {len(columns):,} columns differ most."
    section.blocks.append(Charts(shown, "compact", _KEYS, title="By column", caption=caption))


def _add_pairs(study: Study, made: np.ndarray, section: Section) -> None:
    rows = study.rows[:_REAL_ROWS]
    found = sample_quality.correlations(study.space, rows, made)
    blank = np.flatnonzero(np.isnan(rows).all(0))
    # Not two values of one category, and not a column that these rows leave blank.
    usable = (found.columns[:, 0] != found.columns[:, 1]) & ~np.isin(found.columns, blank).any(1)
    if not usable.any():
        return
    real, drawn, columns = found.real[usable], found.samples[usable], found.columns[usable]
    sizes, noise = np.maximum(np.abs(real), np.abs(drawn)), 1 / np.sqrt(len(rows))
    if (clear := sizes > max(_CLEAR, 4 * noise)).any():
        size, miss = sizes[clear].mean(), np.abs(real - drawn)[clear].mean()
        evidence = (
            f"The clear correlations are about {size:.2f}, and the two sets differ in them by {miss:.2f}."
        )
        if miss < max(_MISSED * size, 1.5 * noise):
            section.findings.append(trust("Generated rows keep how the columns go together.", evidence))
        else:
            section.findings.append(
                doubt("Generated rows do not keep how the columns go together.", evidence)
            )

    shown, left = [], columns[np.argsort(-np.abs(real), kind="stable")]
    while len(left) and len(shown) < _PAIRS:
        shown.append(distributions.by_pair(study, left[0].tolist(), rows, made))
        left = left[~np.isin(left, left[0]).any(1)]
    axis = Axis("in real rows", (-1.05, 1.05), {-1: "-1", 0: "0", 1: "1"})
    every = charts.against(np.stack([real, drawn], 1), axis, "in generated rows")
    shown.append(Chart("The correlation of every pair", every, caption="On the line, the two agree."))
    caption = "The columns that go together most, on up to 1,000 rows and a category's commonest values."
    section.blocks.append(Charts(shown, "large", _KEYS, title="By pair", caption=caption))


def _copying(copies: dict[str, Any]) -> Finding:
    ratio, exact, usual = copies["distance_ratio"], copies["exact"], copies["held_out_exact"]
    evidence = f"{percent(exact)} of them equal a training row, against {percent(usual)} of held-out rows."
    if exact > usual * 1.2 + _COPIES:
        return doubt("Generated rows repeat training rows more often than real ones do.", evidence)
    if ratio is not None:
        evidence = f"They lie {ratio:.2f} times as far from them as held-out rows do."
        if ratio < _CROWDING:
            return doubt("Generated rows crowd the training rows.", evidence)
    return trust("Generated rows do not copy the training rows.", f"{evidence} That is no proof of privacy.")


def _distances(copies: dict[str, Any]) -> Table:
    furthest, rows = max(copies["distance"], copies["held_out_distance"]) or 1, []
    for name, whose in (("Generated", ""), ("Real, held out", "held_out_")):
        distance, exact = copies[f"{whose}distance"], copies[f"{whose}exact"]
        rows.append([name, Cell(figure(distance), bar=distance / furthest), number(percent(exact))])
    header = ["Rows", "Median distance to the nearest", "Equal to one"]
    caption = "Measured in training. Numbers count in standard deviations, and unlike categories as 1."
    return Table(header, rows, title="Distance to the training rows", caption=caption)
