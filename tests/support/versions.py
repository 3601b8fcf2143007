"""Versions that follow one another as fitted networks. An export would be most of each test's time."""

import pandas as pd

from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe, privileged_columns
from latentry.training.fitting import fit_network
from latentry.training.progress import SilentProgress
from latentry.training.retrain.reference import Parent


class Version:
    """A fitted network, optionally retrained from `old` or made from the model given as `teacher`."""

    def __init__(self, data, method, old=None, teacher=None, label=(), **options):
        options = (old.method.options.model_dump() if old else {}) | options
        self.label = label = (
            [options["condition"]] if options.get("condition") else list(label or (old.label if old else ()))
        )
        recipe = Recipe(method=method, options=options, seed=int(bool(old)), label=label)
        read_as = recipe.model_copy(update={"label": [*label, *privileged_columns(options)]})
        dataset = load_dataset(data, read_as, old and old.schema, grow=True)
        classes = old.fit.condition.values if old and old.fit.condition else ()
        parent = old and Parent(old.fit.network, old.fit.held_out, classes)
        self.fit = fit_network(dataset, recipe, SilentProgress(), teacher, parent=parent)
        self.name, self.schema, self.method = method, dataset.schema, self.fit.network.method

    def then(self, data, **options):
        """Retrain on `data`."""
        return Version(data, self.name, self, **options)

    def ask(self, graph, field, rows):
        """One output of a graph, for rows in the user's form."""
        return self.fit.network.run(graph, {"inputs": self.schema.encode(rows).values})[field]

    def clusters(self, rows):
        """The rows' cluster numbers."""
        return self.ask("cluster", "clusters", rows)

    def codes(self, rows):
        """The rows' codes."""
        return self.ask("encode", "codes", rows)

    def decode(self, codes):
        """The encoded rows that `codes` stand for."""
        return self.fit.network.run("decode", {"codes": codes})["outputs"]

    def frame(self, outputs):
        """Encoded rows as a data frame."""
        return pd.DataFrame(self.schema.to_json(outputs, "objects"))
