"""Synthetic rows: how useful they are for training, how like the data, and whether they are copies."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from latentry.api.operations import GenerateOptions
from latentry.metrics.samples import (
    column_distances,
    correlation_distance,
    downstream_auc,
    memorisation_scores,
)
from latentry.reports import checks

from .metric import Metric, mean_of_runs
from .splits import Split, Splits, load_table

_TARGETS = {"adult": "income", "wine": "quality", "penguins": "species"}
_GOOD_WINE = 6


def samples(splits: Splits) -> Iterator[Metric]:
    """Train on synthetic rows and test on real ones; compare distributions; count copies."""
    for name, target in _TARGETS.items():
        scores = mean_of_runs(_measures(split, target) for split in splits.of(name))
        real = {"real rows": scores["real auc"]}
        minimum = 0.915 if name == "adult" else scores["real auc"] - 0.03
        yield Metric("AUC learned from samples", name, scores["auc"], real, minimum)
        for measure in ("Worst column's gap", "Correlation gap"):
            yield Metric(measure, name, scores[measure], {"fresh real rows": scores[f"real {measure}"]})
        yield Metric("Distance to training rows, over fresh rows'", name, scores["distance_ratio"], min=0.9)
        copies = scores["held_out_exact"]
        yield Metric(
            "Exact copies", name, scores["exact"], {"fresh real rows": copies}, None, copies + 0.01, ".1%"
        )
        if name == "adult":
            zeros = {"real rows": scores["real zeros"]}
            yield Metric("Capital gains of 0", name, scores["zeros"], zeros, spec=".1%")
            yield Metric(
                "Categories drawn", name, scores["values"], {"real rows": scores["real values"]}, spec=".1f"
            )


def _measures(split: Split, target: str) -> dict[str, float]:
    """Each measure of the synthetic rows, and with the prefix "real " the same of real rows."""
    schema, space = split.engine.schema, split.space
    generated = checks.generate(split.engine, count=max(5000, len(split.training)), seed=split.seed)
    scores: dict = memorisation_scores(schema, split.training, generated, split.test)
    at = schema.names.index(target)

    def with_classes(rows: np.ndarray) -> np.ndarray:
        is_grade = (target == "quality") & (np.arange(schema.width) == at)
        return np.where(is_grade, rows >= _GOOD_WINE, rows)

    for prefix, training, compared in (
        ("", generated[: len(split.training)], generated),
        ("real ", split.training, split.test),
    ):
        measures = {
            "auc": downstream_auc(with_classes(training), with_classes(split.test), at),
            "Worst column's gap": column_distances(space, split.training, compared).max(),
            "Correlation gap": correlation_distance(space, split.training, compared),
            "values": sum(len(np.unique(codes[codes >= 0])) for codes in space.categories(training).T),
        }
        if "capital-gain" in schema.names:
            measures["zeros"] = np.mean(training[:, schema.names.index("capital-gain")] == 0)
        scores |= {prefix + name: value for name, value in measures.items()}
    return scores


def condition(splits: Splits) -> Iterator[Metric]:
    """The share of conditional samples that a classifier of real penguins gives the requested species."""
    shares, real = [], load_table("penguins", 0)
    for split in splits.of("penguins", condition="species"):
        schema = split.engine.schema
        classifier = HistGradientBoostingClassifier(random_state=0)
        classifier.fit(schema.encode(real[schema.names]).values, real.species)
        for species in classifier.classes_:
            options = GenerateOptions(count=500, seed=split.seed, condition=species)
            (generated,) = split.engine.generate(options)
            shares.append(np.mean(classifier.predict(generated.fields["outputs"]) == species))
    yield Metric("Samples of the asked class", "penguins", float(np.mean(shares)), min=0.9, spec=".1%")
