"""What the model generates. A table's samples are set beside real rows."""

import numpy as np

from ...api.operations import GenerateOptions
from ...models.schema import ImageSchema
from .. import likeness
from ..page import charts, pictures
from ..page.blocks import Block, Cell, Chart, Charts, Finding, Section, Strip, Strips, Table
from ..page.charts import Axis
from ..page.wording import counted, figure, listed, named, percent
from ..study import Study
from . import distributions
from .rows import columns_of, line, row_table

_SAMPLES = 3000
_ACROSS = 10
_MOST_COLUMNS = 24
_PAIRS = 3
_WIDE_GAP = 0.1  # beyond what chance gives
_CROWDING = 0.7  # a distance ratio
_COPIES = 0.02  # of the samples, beyond the share of real rows that repeat one


def samples(study: Study) -> Section | None:
    if not study.serves("generate"):
        return None
    if study.schema.kind == "image":
        return Section("Samples", [], [_images(study, study.schema)])
    if not (columns := columns_of(study)):
        return None
    real, space = study.rows, study.space
    made = likeness.drawn(study.engine, _SAMPLES, seed=0)
    gaps = likeness.column_gaps(space, real, made)
    # As few samples as there are real rows differ from the other samples by chance alone.
    few = min(len(real), _SAMPLES // 2)
    chance = likeness.column_gaps(space, made[:few], made[few:]).mean()
    off = [at for at in np.argsort(-gaps) if gaps[at] > max(2 * chance, chance + _WIDE_GAP)]
    evidence = (
        f"on a scale of 0 to 1 they differ by {gaps.mean():.2f} a column, where chance gives {chance:.2f}"
    )
    if off or gaps.mean() > chance + _WIDE_GAP / 2:
        names = listed([named(columns[at].name) for at in off or [gaps.argmax()]], 3)
        findings = [
            Finding(f"Generated rows are unlike real ones, most of all in {names}: {evidence}.", "doubt")
        ]
    else:
        findings = [Finding(f"Column by column, generated rows are like real ones: {evidence}.", "good")]

    shown = np.sort(np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS])
    caption = f"{counted(len(real), 'real row')} and {counted(len(made), 'sample')}, without blanks."
    if len(shown) < len(columns):
        caption += f" These {len(shown)} of the {len(columns):,} columns differ most."
    keys = distributions.keys("real", "generated")
    blocks: list[Block] = [
        row_table(study, [""], [[line("Sample", row) for row in made[:4]]], "Generated rows"),
        Charts(
            [distributions.by_column(study, at, real, made) for at in shown],
            "compact",
            keys,
            title="By column",
            caption=caption,
        ),
    ]
    if pairs := _pairs(study, made):
        caption = "The pairs of columns that go together most, and then the correlation of every pair."
        blocks.append(Charts(pairs, "large", keys, title="By pair", caption=caption))
    if copies := study.manifest.metrics.get("copies"):
        findings.append(_copying(copies))
        blocks.append(_distances(copies))
    return Section("Samples", findings, blocks)


def _images(study: Study, schema: ImageSchema) -> Strips:
    condition = study.manifest.condition
    if condition is None:
        strip = Strip(
            "Generated", pictures.pictures(schema, likeness.drawn(study.engine, 3 * _ACROSS, seed=0))
        )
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


def _pairs(study: Study, made: np.ndarray) -> list[Chart]:
    found = likeness.correlations(study.space, study.rows[:_SAMPLES], made)
    is_blank = np.isnan(study.rows).all(0)
    # Not two values of one category, and not a column that these rows leave blank.
    usable = (found.columns[:, 0] != found.columns[:, 1]) & ~is_blank[found.columns].any(1)
    real, generated, columns = found.real[usable], found.samples[usable], found.columns[usable]
    chosen: list[tuple[int, int]] = []
    for first, second in columns[np.argsort(-np.abs(real), kind="stable")].tolist():
        if len(chosen) < _PAIRS and not {first, second} & {at for pair in chosen for at in pair}:
            chosen.append((first, second))
    if not chosen:
        return []
    axis = Axis("in real rows", (-1.05, 1.05), {-1: "-1", 0: "0", 1: "1"})
    every = Chart(
        "The correlation of every pair",
        charts.against(np.stack([real, generated], 1), axis, "in generated rows"),
        caption=f"On the line they agree. The mean gap is {np.abs(real - generated).mean():.3f}.",
    )
    return [*(distributions.by_pair(study, pair, study.rows, made) for pair in chosen), every]


def _copying(copies: dict) -> Finding:
    ratio, exact, usual = copies["distance_ratio"], copies["exact"], copies["held_out_exact"]
    repeats = f"{percent(exact)} of samples equal a training row, against {percent(usual)} of held-out rows"
    if exact > usual * 1.2 + _COPIES:
        return Finding(f"It copies: {repeats}.", "doubt")
    if ratio is None:
        return Finding(f"Samples repeat the training rows no more than real rows do: {repeats}.", "good")
    distance = f"they lie {ratio:.2f} times as far from them as held-out rows do"
    if ratio < _CROWDING:
        return Finding(f"Samples crowd the training rows: {distance}.", "doubt")
    return Finding(f"Samples do not hug the training rows: {distance}. That is no proof of privacy.", "good")


def _distances(copies: dict) -> Table:
    furthest = max(copies["distance"], copies["held_out_distance"]) or 1
    rows = [
        [
            Cell(name),
            Cell(figure(copies[f"{whose}distance"]), bar=copies[f"{whose}distance"] / furthest),
            Cell(percent(copies[f"{whose}exact"]), style="number"),
        ]
        for name, whose in (("Generated", ""), ("Real, held out", "held_out_"))
    ]
    header = ["Rows", "Median distance to the nearest training row", "Equal to one"]
    caption = (
        "Measured in training. Numbers count in standard deviations, and categories that differ are 1 apart."
    )
    return Table(header, [rows], title="Distance to the training rows", caption=caption)
