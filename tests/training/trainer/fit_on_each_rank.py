"""A script for torchrun. Each rank fits, and writes its weights' sum, its steps and its first batch."""

import json
from pathlib import Path

import numpy as np

from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.methods.ae import AE
from latentry.training.progress import SilentProgress
from latentry.training.trainer.distributed import join_ranks

if __name__ == "__main__":
    ranks, loss, batches = join_ranks(), AE.loss, []
    AE.loss = lambda method, batch: batches.append(batch.indices.tolist()) or loss(method, batch)
    recipe = Recipe(method="ae", options={"epochs": 1e5, "clusters": 2}, time_limit=1)
    dataset = load_dataset(np.random.default_rng(0).normal(size=(400, 5)))
    method = fit_network(dataset, recipe, SilentProgress(), ranks=ranks).network.method
    total = sum(float(weights.detach().sum()) for weights in method.encoder.parameters())
    Path(f"rank-{ranks.rank}.json").write_text(json.dumps([total, len(batches), batches[0]]))
