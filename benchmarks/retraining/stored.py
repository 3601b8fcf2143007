"""A few retrains through `train`: exported, stored, gated, and then asked through ONNX Runtime."""

import warnings
from collections.abc import Sequence
from tempfile import TemporaryDirectory

import numpy as np

from latentry.metrics.agreement import cosine
from latentry.models import Store
from latentry.training import train
from latentry.training.progress import Silence

from ..workbench import print_header, print_row
from .sources import source
from .targets import Targets


def end_to_end(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    warnings.filterwarnings("ignore", ".*unknown category")  # a small sample lacks the rarest
    print("\n### Through the store and the exported graphs\n")
    print_header("Data", "Method", "Keep their cluster (≥ 95%)", "Cosine (≥ 0.98)", "Promoted")
    for name in names:
        for method in methods:
            data, what = source(name), f"{name}, {method}, stored"
            before, after, test = map(data.take, data.parts(3, 1000, seeds[0]))
            with TemporaryDirectory() as folder:
                store = Store(folder)
                train(before, name, method=method, store=store, progress=Silence(), **data.options)
                outcome = train(after, name, store=store, progress=Silence(), seed=1)
                models = [store.load(f"{name}@{version}", device="cpu") for version in (1, 2)]
                kept = np.equal(*(np.asarray(model.cluster(test).clusters) for model in models)).mean()
                likeness = cosine(*(np.asarray(model.encode(test)) for model in models))
            if not outcome.promoted:
                targets.missed.append(f"{what}: {outcome.reason}")
            print_row(
                *(name, method, targets.at_least(f"{what}, clusters kept", kept, 0.95, ".1%")),
                targets.at_least(f"{what}, cosine", likeness, 0.98, ".3f"),
                "yes" if outcome.promoted else "**no**",
            )
