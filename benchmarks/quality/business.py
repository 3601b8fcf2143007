"""Dates, rules and blanks on business tables, judged by each table's true rules and never by the model's."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset
from latentry.models.model import Model
from latentry.training.structure.find import find_rules

from .business_tables import GENERATED, NAMES, START, BusinessTable, Check, business_table
from .metric import Metric
from .models import ModelCache

WIDE = "wide"  # the table on which finding rules is timed
TABLES = (*NAMES, WIDE)
_SAMPLES = 5000
_SHUFFLES = 3
_KNOWN_KEY_ROWS = 5  # a look-up is not asked for a key that is in fewer training rows
_FALSE_RULE_SHARE = 0.02  # of the fresh rows, that break it
_WIDE_ROWS, _WIDE_COLUMNS = 100_000, 50


def business(models: ModelCache, names: Sequence[str], seed: int) -> Iterator[Metric]:
    """Every measure on each of the named tables, with default options and one seed."""
    for name in names:
        if name == WIDE:
            yield from _finding_time(seed)
            continue
        table = business_table(name, seed)
        model = models.train(f"business-{name}-{seed}", table.training, "denoising-ae", seed=seed)
        yield _valid_samples(name, table, model, seed)
        yield from _ordinary_rows(name, table, model)
        yield _flagged_rows(name, table, model, seed)
        yield _changed_cells(name, table, model)
        if any(check.determines for check in table.checks):
            yield _exact_fills(name, table, model)
        yield _false_rules(name, table, model)
        yield _shuffled_rules(name, table, seed)


def _valid_samples(name: str, table: BusinessTable, model: Model, seed: int) -> Metric:
    samples = model.generate(_SAMPLES, seed=seed, form="pandas").outputs
    samples = _typed_like(samples, table.fresh)
    shares = {check.name: check.holds(samples).mean() for check in table.checks}
    ours = table.obeys(samples).mean()
    return Metric("Samples that pass every check", name, ours, _worst(shares), min=0.995, spec=".2%")


def _ordinary_rows(name: str, table: BusinessTable, model: Model) -> Iterator[Metric]:
    yield Metric("Fresh rows over 1", name, _is_flagged(model, table.fresh).mean(), spec=".1%")
    if table.later is not None:
        share = _is_flagged(model, table.later).mean()
        yield Metric("Rows six months later over 1", name, share, max=0.03, spec=".1%")


def _flagged_rows(name: str, table: BusinessTable, model: Model, seed: int) -> Metric:
    """Each rule counts the same, however many of the rows can be made to break it."""
    random, shares = np.random.default_rng(seed), {}
    for check in table.checks:
        shares[check.name] = _is_flagged(model, check.broken(_rows_for(check, table), random)).mean()
    ours = float(np.mean(list(shares.values())))
    return Metric("Rows that break a rule, over 1", name, ours, _worst(shares), min=0.95, spec=".1%")


def _changed_cells(name: str, table: BusinessTable, model: Model) -> Metric:
    """A blank is sound if filling it breaks a rule. Any other is a gap, and is not counted."""
    rows = pd.concat([table.fresh, table.later], ignore_index=True)
    outputs, shares = _denoise(model, rows), {}
    is_valid = table.obeys(outputs)
    for column, cells in rows.items():
        is_sound = cells.notna() | ~(is_valid | table.obeys(rows.assign(**{column: outputs[column]})))
        shares[column] = (is_sound & ~_is_same(cells, outputs[column])).mean()
    worst = max(shares, key=shares.__getitem__)
    where = {f"in {worst}": shares[worst]} if shares[worst] else {}
    return Metric("Sound cells changed, worst column", name, shares[worst], where, max=0.01, spec=".2%")


def _exact_fills(name: str, table: BusinessTable, model: Model) -> Metric:
    """One column at a time is hidden, in every other row."""
    shares = {}
    for check in table.checks:
        for column in check.determines:
            rows = _rows_for(check, table).dropna(subset=column)
            is_hidden = np.arange(len(rows)) % 2 > 0
            filled = _denoise(model, rows.assign(**{column: rows[column].mask(is_hidden)}))
            shares[column] = _is_same(rows[column], filled[column])[is_hidden].mean()
    ours = float(np.mean(list(shares.values())))
    return Metric("Determined gaps filled exactly", name, ours, _worst(shares), min=0.99, spec=".1%")


def _false_rules(name: str, table: BusinessTable, model: Model) -> Metric:
    """The model's rules that do not hold on other rows, of the same time or later."""
    sets = [rows[model.schema.names] for rows in (table.fresh, table.later) if rows is not None]
    shares = [model.engine.broken_rules(model.schema.encode(rows).values).mean(0) for rows in sets]
    count = int((np.max(shares, 0) > _FALSE_RULE_SHARE).sum())
    found = {"rules found": len(model.manifest.rules)}
    return Metric(
        f"Rules that over {_FALSE_RULE_SHARE:.0%} of fresh rows break", name, count, found, max=0, spec="d"
    )


def _shuffled_rules(name: str, table: BusinessTable, seed: int) -> Metric:
    dataset, random = load_dataset(table.training, ReadOptions()), np.random.default_rng(seed)
    tables = (random.permuted(dataset.values, axis=0) for _ in range(_SHUFFLES))
    count = sum(rule.kind != "sign" for values in tables for rule in find_rules(dataset.schema, values))
    return Metric(f"Rules but signs in {_SHUFFLES} shuffled copies", name, count, max=0, spec="d")


def _finding_time(seed: int) -> Iterator[Metric]:
    """The generated tables side by side. The longer table repeats their rows, which changes no cost."""
    random = np.random.default_rng(seed)
    parts = [draw(random, _WIDE_ROWS, START, span) for draw, span, _ in 2 * [*GENERATED.values()]]
    frame = pd.concat([part.add_suffix(f"_{at}") for at, part in enumerate(parts)], axis=1)
    dataset = load_dataset(frame.iloc[:, :_WIDE_COLUMNS], ReadOptions())

    def seconds(values: np.ndarray) -> float:
        started = time.perf_counter()
        find_rules(dataset.schema, values)
        return time.perf_counter() - started

    short, long = (
        min(seconds(rows), seconds(rows)) for rows in (dataset.values, dataset.values.repeat(10, 0))
    )
    size = f"{_WIDE_ROWS:,} x {dataset.schema.width}"
    yield Metric("Seconds to find the rules", size, short, max=5, spec=".2f")
    yield Metric("Growth at ten times the rows", size, long / short, {"seconds": long}, max=1.5, spec=".2f")


def _rows_for(check: Check, table: BusinessTable) -> pd.DataFrame:
    """The fresh rows of which `check` can be known from the training rows."""
    if check.key is None:
        return table.fresh
    counts = table.fresh[check.key].map(table.training[check.key].value_counts())
    return table.fresh[counts >= _KNOWN_KEY_ROWS]


def _is_flagged(model: Model, rows: pd.DataFrame) -> np.ndarray:
    return np.asarray(model.reconstruct(rows).anomaly_scores) > 1


def _denoise(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    return _typed_like(model.denoise(rows).outputs, rows)


def _typed_like(outputs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """`outputs` with dates where `rows` have them, and plain floats for numbers."""
    dates = dict.fromkeys(rows.select_dtypes("datetime"), "datetime64[s]")
    return outputs.astype(dates | dict.fromkeys(rows.select_dtypes("number"), float))


def _is_same(cells: pd.Series, others: pd.Series) -> pd.Series:
    return cells.eq(others) | (cells.isna() & others.isna())


def _worst(shares: dict[str, float]) -> dict[str, float]:
    """The lowest of the shares, unless all are whole."""
    name = min(shares, key=shares.__getitem__)
    return {f"least: {name}": shares[name]} if shares[name] < 1 else {}
