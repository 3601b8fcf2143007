"""A stateful property test: operators and workers share a store, pause anywhere, and crash anywhere.

Everything is the product's own code but the fit, and the child process, which runs inside its worker.
Leases are zero, so any worker may be taken for dead while it goes on writing.
"""

import errno
import itertools
import os
import random
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from latentry.api.errors import Conflict, NotFound, Unavailable
from latentry.jobs import runner
from latentry.models import Store
from latentry.models.datasets import Datasets
from latentry.models.prune import Retention, prune
from latentry.models.store.folder import Folder
from latentry.models.store.job_index import JobRequest
from latentry.training import job as training_job
from latentry.training import run
from support.interleaving import WRITES, SteppedThread, pause_at_store_calls

NAME = "model"
SEEDS = range(int(os.environ.get("LATENTRY_INTERLEAVINGS", 12)))
ROUNDS, ALL = 12, 1000
ACTIONS = {"submit": 3, "work": 3, "promote": 1, "roll_back": 2, "cancel": 2, "delete": 1.5, "prune": 2}


class World:
    """The store, the processes at work on it, and what each has been told. A job is known by its seed."""

    def __init__(self, folder, template, chance):
        self.store, self.template, self.chance = Store(folder / "store"), template, chance
        self.job_index, self.processes, self.is_full = self.store.jobs, [], False
        self.seeds, self.ids, self.keys = itertools.count(1), {}, [None, None, "nightly"]
        self.began, self.overruled, self.deleted, self.cancelled = set(), set(), set(), set()
        self.versions, self.makers, self.gated, self.stored = defaultdict(set), {}, set(), set()
        self.served, self.has_crashed, self.crash_rate = None, False, chance.choice([0, 0.3])
        (file := folder / "rows.csv").write_text("rows")
        self.dataset = Datasets(self.store).add(file, {})

    # What the processes do

    def submit(self):
        """Submit a job with a new seed."""
        seed, key = next(self.seeds), self.chance.choice(self.keys)
        promote = "never" if seed % 4 == 0 else "always"
        request = JobRequest(model=NAME, dataset=self.dataset, seed=seed, promote=promote)
        self.ids[seed] = self.job_index.submit(request, key).id

    def work(self):
        """Run each job that is due, as a worker would."""
        for id in self.job_index.due():
            runner.Runner(self.store, lease=0).run(id)

    def promote(self):
        """Promote a random version."""
        began, versions = set(self.began), self.store.versions(NAME)
        self.store.promote(NAME, self.chance.choice(versions or [1]))
        self.overruled |= began

    def roll_back(self):
        """Roll the model back."""
        began = set(self.began)
        self.store.rollback(NAME)
        self.overruled |= began

    def cancel(self):
        """Cancel one of the latest jobs."""
        if self.ids:
            seed = self.chance.choice(list(self.ids)[-3:])
            self.job_index.job(self.ids[seed]).cancel()
            self.cancelled.add(seed)

    def delete(self):
        """Delete the model."""
        submitted = set(self.ids)
        self.store.delete(NAME)
        self.deleted |= submitted

    def prune(self):
        """Prune all that may be pruned."""
        prune(self.store, Retention(older_than=0, keep=1, rollbacks=1))

    def fake_bundle(self, _, recipe, *__):
        """Stand in for the fit and the export, with a bundle that takes no time."""
        self.began.add(recipe.seed)
        graphs = {"encode": self.template.graphs["encode"]}
        manifest = self.template.model_copy(update={"name": NAME, "recipe": recipe, "graphs": graphs})
        return manifest, {"encode.onnx": b"graph", "held-out.npy": b"rows %d" % recipe.seed}

    # Moves

    def play_round(self):
        """A worker pauses somewhere in a job, others come and go, and it then goes on or crashes."""
        if not self.job_index.unfinished():
            self.advance(self.start("submit"))
        self.advance(worker := self.start("work"), writes=self.chance.randrange(4, 20))
        self.is_full = self.chance.random() < 0.15
        for action in self.chance.choices(list(ACTIONS), list(ACTIONS.values()), k=self.chance.randrange(4)):
            self.advance(self.start(action), writes=self.chance.choice([0, 1, 2, 3, 5, 9, *[ALL] * 6]))
            if self.chance.random() < 0.3:
                self.advance(worker, writes=self.chance.randrange(4))
        self.is_full &= self.chance.random() < 0.3
        for process in self.chance.sample(self.processes, len(self.processes)):
            if not process.ended and (luck := self.chance.random()) < 0.8:
                self.has_crashed |= (crashes := luck < self.crash_rate)
                process.crash() if crashes else self.advance(process)
        self.processes = [process for process in self.processes if not process.ended]

    def start(self, action):
        """Start `action` as a process that the test steps through."""

        def work():
            with suppress(Conflict, NotFound):
                try:
                    getattr(self, action)()
                except Unavailable:
                    assert action not in ("delete", "prune", "cancel"), "it must work on a full disk"

        self.processes.append(process := SteppedThread(action, work))
        return process

    def advance(self, process, writes=ALL):
        """Let a process make that many writes, and then stop it at its next, or at some read before."""
        while not process.ended:
            is_write = process.next_call[0] in WRITES
            if writes <= 0 and (is_write or self.chance.random() < 0.1):
                return
            process.step()
            if is_write:
                writes -= 1
                self.check(process)

    def settle(self):
        """Free the disk, and let every job end."""
        self.is_full = False
        for _ in range(ALL):
            if self.processes or (self.job_index.unfinished() and self.start("work")):
                self.advance(self.processes.pop())
        assert not self.job_index.unfinished(), "every job ends"

    # Invariants

    def check(self, writer):
        """Check the invariants that hold after each step of `writer`."""
        before, self.stored = self.stored, set(self.store.versions(NAME))
        if writer.name not in ("delete", "prune"):
            for seed in map(self.makers.get, before - self.stored):
                assert seed not in self.succeeded(), "only an operator removes a job's finished work"
        for version in self.stored:
            if version not in self.makers:
                self.makers[version] = self.store.manifest(f"{NAME}@{version}").recipe.seed
            seed = self.makers[version]
            self.versions[seed].add(version)
            assert len(self.versions[seed]) == 1 or seed in self.cancelled, "a job makes at most one version"
            assert seed not in self.deleted, "what is deleted stays deleted"

        before, self.served = self.served, self.store.promotion(NAME).version
        if self.served is not None:
            manifest = self.store.manifest(NAME)
            seed = manifest.recipe.seed
            assert self.store.files(manifest), "what is promoted is whole"
            assert seed == self.makers[self.served], "a number is never used again"
            if self.served != before and writer.name == "work":
                assert seed not in self.overruled | self.cancelled, "an operator's last word stands"
                assert seed not in self.gated, "a job promotes once"
                self.gated.add(seed)

    def check_at_rest(self):
        """Check the invariants that hold once nothing is running."""
        stored = {self.makers[version]: version for version in self.store.versions(NAME)}
        for status in self.job_index.page().jobs:
            seed = status.settings["seed"]
            if status.status == "succeeded":
                assert self.versions[seed] == {status.version}, "a job names the version of its own data"
            elif not self.has_crashed:
                assert seed not in stored or stored[seed] in self.ever_served(), (
                    "only success leaves a version"
                )
        if not self.has_crashed:
            rows = {path.read_bytes() for path in Path(self.store.objects.location).rglob("held-out.npy")}
            assert not rows & {b"rows %d" % seed for seed in self.deleted}, "deleted rows are erased"

    def succeeded(self):
        """The seeds of the jobs that succeeded."""
        return {
            status.settings["seed"] for status in self.job_index.page().jobs if status.status == "succeeded"
        }

    def ever_served(self):
        """The versions that the promotion log has ever served."""
        log, folder = self.store.repository(NAME).promotions, f"models/{NAME}/promotions"
        files = self.store.objects.children(folder)
        return {log._read(number, files).version for number in range(log.latest().number + 1)}


@pytest.fixture
def world(seed, shared_store, tmp_path, monkeypatch):
    """A `World` with one promoted version, whose workers train in this process."""
    world = World(tmp_path, shared_store.manifest("readings"), random.Random(seed))

    @contextmanager
    def in_this_process(*_, **arguments):
        told = []
        training_job.run_attempt(arguments, lambda **message: told.append(message))
        ended = {"kill": lambda: None, "exceeded_limit": lambda: None, "exit_reason": lambda: "gave up."}
        yield SimpleNamespace(messages=lambda: told, **ended)

    def unless_full(write):
        def checked(folder, key, content):
            if world.is_full and content:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write(folder, key, content)

        return checked

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(run, "_plan", fake_plan)
    monkeypatch.setattr(run, "_fit", lambda *_: None)
    monkeypatch.setattr(run, "_export", world.fake_bundle)
    monkeypatch.setattr(runner, "child_process", in_this_process)
    monkeypatch.setattr(runner, "threading", SimpleNamespace(Event=threading.Event, Thread=Inline))
    for write in ("put", "create"):
        monkeypatch.setattr(Folder, write, unless_full(getattr(Folder, write)))
    pause_at_store_calls(monkeypatch)
    for action in ("submit", "work"):
        world.advance(world.start(action))
    assert world.served == 1
    return world


def fake_plan(_, stage, teacher):
    """A plan that reads no data and leaves the recipe as it is, and no source."""
    dataset = SimpleNamespace(describe=lambda: "No rows.")
    return SimpleNamespace(read=lambda _: (dataset, stage.recipe, None)), None


class Inline:
    """A thread that has run by the time it is started, so that a seed gives the same steps each time."""

    def __init__(self, target, args, daemon):
        self.start, self.is_alive, self.join = lambda: target(*args), lambda: False, lambda: None


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_steps_and_crashes_breaks_the_stores_promises(world):
    for _ in range(ROUNDS):
        world.play_round()
    world.settle()

    world.check_at_rest()


@pytest.mark.parametrize("action", ["delete", "cancel", "roll_back"])
@pytest.mark.parametrize("seed", [0])
def test_an_operator_may_act_before_any_write_of_a_worker_that_then_makes_it_and_dies(world, action):
    world.keys = [None]
    for writes in itertools.count():
        for step in ("submit", "work", "submit"):
            world.advance(world.start(step))
        world.ids = dict([world.ids.popitem()])  # the one to cancel
        world.advance(worker := world.start("work"), writes)
        while not worker.ended and worker.next_call[0] not in WRITES:
            worker.step()
        if worker.ended:
            break
        world.advance(world.start(action))
        world.advance(worker, writes=1)
        worker.ended or worker.crash()
        world.settle()

    assert writes > 8
