"""`kill -9` at seeded random moments in a run of retraining jobs, and a count of the damage."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import psutil

from latentry.jobs import MAX_DEATHS, Job

from ..workbench import mixed_table
from .site import Site, is_gone, running_site, until

# Storing and gating a version is the riskiest moment, and too short for chance to find.
_AIMED_SHARE, _AIMED_SECONDS = 0.3, 0.05
_ORPHAN_SECONDS = 10


@dataclass
class Kill:
    victim: str
    publishing: bool  # the attempt had begun to store its version, or an earlier one had stored it
    restart_seconds: float | None  # until the next attempt began; None if the job needed none


@dataclass
class Tally:
    kills: list[Kill] = field(default_factory=list)
    jobs: int = 0
    lost: int = 0  # did not succeed, or left no version
    doubled: int = 0  # left more than one
    orphans: int = 0  # training processes that outlived their parent


def run_kills(roles: Sequence[str], count: int, lease: float, method: str, seed: int) -> Tally:
    """Each victim is killed in turn. A killed service or worker is replaced at once."""
    tally, chance = Tally(), random.Random(seed)
    victims = itertools.cycle([*(role for role in reversed(roles) if role != "redis"), "training process"])
    with running_site(roles, lease) as site:
        request = {"model": "table", "method": method, "dataset": site.upload(mixed_table(200).iloc[:, 5:10])}
        jobs = [site.submit(**request)]
        status = until(lambda: (status := jobs[0].status()).finished and status)
        duration = (status.finished - status.started).total_seconds()
        while len(tally.kills) < count and len(jobs) <= 3 * count:
            jobs.append(job := site.submit(**request))
            for _ in range(min(MAX_DEATHS - 2, count - len(tally.kills))):
                is_publishing = partial(_is_publishing, site, job, site.bundles("table"))
                if training := _await_moment(site, job, duration, chance, is_publishing):
                    _kill(site, job, next(victims), training, tally, is_publishing())
            until(job.result)

        versions = Counter(
            site.store.manifest(f"table@{number}").job for number in site.store.versions("table")
        )
        tally.jobs = len(jobs)
        tally.lost = sum(job.status().status != "succeeded" or not versions[job.id] for job in jobs)
        tally.doubled = sum(versions[job.id] > 1 for job in jobs)
    return tally


def _await_moment(
    site: Site, job: Job, duration: float, chance: random.Random, is_publishing: Callable[[], bool]
) -> psutil.Process | None:
    """The training process at a random moment of its attempt, unless the job ends first."""
    aimed, share = chance.random() < _AIMED_SHARE, chance.random()
    until(lambda: job.result() or (job.status().status == "running" and site.training_process()))
    if aimed:
        until(lambda: is_publishing() or job.result(), step=0.002)
    until(job.result, patience=share * (_AIMED_SECONDS if aimed else duration), step=0.002 if aimed else 0.05)
    return None if job.result() else site.training_process()


def _kill(
    site: Site, job: Job, victim: str, training: psutil.Process, tally: Tally, publishing: bool
) -> None:
    attempts, killed = job.status().attempts, time.time()
    if victim == "training process":
        with suppress(psutil.NoSuchProcess):
            training.kill()
    else:
        site.processes[victim].kill()
        site.processes[victim].wait()
        site.start(victim)

    # With a worker, the job owes nothing to the service, and is expected to go on.
    if victim != "service" or "worker" not in site.processes:
        tally.orphans += not until(lambda: is_gone(training), _ORPHAN_SECONDS)
        until(lambda: job.result() or job.status().attempts > attempts)
    status = job.status()
    restart = status.started.timestamp() - killed if status.attempts > attempts else None
    tally.kills.append(Kill(victim, publishing, restart))


def _is_publishing(site: Site, job: Job, earlier_bundles: list[str]) -> bool:
    is_committed = site.store.objects.get(f"jobs/{job.id}/verdict") is not None
    return is_committed or site.bundles("table") != earlier_bundles
