"""The models that the checks train, kept in a store so that each is trained once."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from latentry.cli.background import COMMAND
from latentry.models import Store
from latentry.models.model import Model
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..datasets import ImageSet
from ..processes import Run, run_command
from .tables import Table


@dataclass(frozen=True)
class ModelCache:
    """Trains models into a store, where later checks and runs find them by name."""

    store: Store

    def train(self, name: str, data: Any, method: str, **settings: Any) -> Model:
        """Return the model `name`, training it unless it is stored. An `ImageSet` brings its labels."""
        if not self.store.versions(name):
            with TemporaryDirectory() as folder:
                if isinstance(data, ImageSet):
                    np.savez(file := Path(folder, "pictures.npz"), **data._asdict())
                    data = file
                started = time.process_time()
                train(data, name, method=method, store=self.store, progress=SilentProgress(), **settings)
            print(f"{name}: trained in {time.process_time() - started:.1f} CPU seconds", file=sys.stderr)
        return self.store.load(name)

    def default(self, table: Table) -> Model:
        """Return the default model of a table's training rows, training it unless it is stored."""
        if not self.store.versions(table.name):
            self.training_run(table)
        return self.store.load(table.name, device="cpu")

    def training_run(self, table: Table) -> Run:
        """The time and memory of the whole `latentry train` command, which are stored beside its model."""
        key = f"benchmarks/{table.name}.json"
        if self.store.versions(table.name) and (stored := self.store.objects.get(key)):
            return Run(*json.loads(stored))
        with TemporaryDirectory() as folder:
            table.training.to_csv(file := Path(folder, "rows.csv"), index=False)
            flags = [f"--name={table.name}", f"--store={self.store.objects.location}"]
            run = run_command([*COMMAND, "train", file, *flags, "--fresh", "--promote=always"])
        self.store.objects.put(key, json.dumps([run.seconds, run.megabytes]).encode())
        print(f"{table.name}: trained in {run.seconds:.1f} seconds", file=sys.stderr)
        return run
