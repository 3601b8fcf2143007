"""Synthetic rows: what they teach, how like the data they are, and whether they are copies."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from latentry.api.operations import GenerateOptions
from latentry.metrics.memorisation import copy_measures
from latentry.reports import sample_quality

from .figure import Figure, means
from .splits import Split, Splits
from .tables import table

_TARGETS = {"adult": "income", "wine": "quality", "penguins": "species"}
_GOOD_WINE = 6


def samples(splits: Splits) -> Iterator[Figure]:
    for name, target in _TARGETS.items():
        found = means(_measures(split, target) for split in splits.of(name))
        real = {"real rows": found["real auc"]}
        least = 0.915 if name == "adult" else found["real auc"] - 0.03
        yield Figure("AUC learned from samples", name, found["auc"], real, least)
        for measure in ("Worst column's gap", "Correlation gap"):
            yield Figure(measure, name, found[measure], {"fresh real rows": found[f"real {measure}"]})
        yield Figure("Distance to training rows, over fresh rows'", name, found["distance_ratio"], least=0.9)
        fresh = found["held_out_exact"]
        yield Figure(
            "Exact copies", name, found["exact"], {"fresh real rows": fresh}, None, fresh + 0.01, ".1%"
        )
        if name == "adult":
            zeros = {"real rows": found["real zeros"]}
            yield Figure("Capital gains of 0", name, found["zeros"], zeros, style=".1%")
            yield Figure(
                "Categories drawn", name, found["values"], {"real rows": found["real values"]}, style=".1f"
            )


def _measures(split: Split, target: str) -> dict[str, float]:
    schema, space = split.engine.schema, split.space
    made = sample_quality.drawn(split.engine, max(5000, len(split.training)), split.seed)
    found: dict = copy_measures(schema, split.training, made, split.fresh)
    at = schema.names.index(target)

    def with_classes(rows: np.ndarray) -> np.ndarray:
        is_grade = (target == "quality") & (np.arange(schema.width) == at)
        return np.where(is_grade, rows >= _GOOD_WINE, rows)

    for prefix, lessons, others in (
        ("", made[: len(split.training)], made),
        ("real ", split.training, split.fresh),
    ):
        found[f"{prefix}auc"] = sample_quality.learned_auc(
            with_classes(lessons), with_classes(split.fresh), at
        )
        found[f"{prefix}Worst column's gap"] = sample_quality.column_gaps(space, split.training, others).max()
        found[f"{prefix}Correlation gap"] = sample_quality.correlation_gap(space, split.training, others)
        found[f"{prefix}values"] = sum(len(np.unique(own[own >= 0])) for own in space.categories(lessons).T)
        if "capital-gain" in schema.names:
            found[f"{prefix}zeros"] = np.mean(lessons[:, schema.names.index("capital-gain")] == 0)
    return found


def condition(splits: Splits) -> Iterator[Figure]:
    """A judge that learned the species from real penguins names each sample's."""
    shares, real = [], table("penguins", 0)
    for split in splits.of("penguins", condition="species"):
        schema = split.engine.schema
        judge = HistGradientBoostingClassifier(random_state=0).fit(
            schema.encode(real[schema.names]).values, real.species
        )
        for species in judge.classes_:
            (made,) = split.engine.generate(GenerateOptions(count=500, seed=split.seed, condition=species))
            shares.append(np.mean(judge.predict(made.fields["outputs"]) == species))
    yield Figure("Samples of the asked class", "penguins", float(np.mean(shares)), least=0.9, style=".1%")
