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

from latentry.models.store.job import MAX_FAILED_ATTEMPTS, Job

from ..processes import wait_until
from ..synthetic import mixed_table
from .deployment import Deployment, has_exited, running_deployment

# Storing and gating a version is the riskiest moment, and too short for a random kill to hit. So this
# share of the kills is aimed within so many seconds of its start.
_AIMED_SHARE, _AIMED_SECONDS = 0.3, 0.05
_ORPHAN_SECONDS = 10


@dataclass
class Kill:
    """One kill, and how the job recovered."""

    victim: str
    publishing: bool  # the attempt had begun to store its version, or an earlier one had stored it
    restart_seconds: float | None  # until the next attempt began; None if the job needed none


@dataclass
class KillReport:
    """The kills under one dispatcher, and the damage that they did."""

    kills: list[Kill] = field(default_factory=list)
    jobs: int = 0
    lost: int = 0  # did not succeed, or left no version
    doubled: int = 0  # left more than one
    orphans: int = 0  # training processes that outlived their parent


def run_kills(roles: Sequence[str], count: int, lease: float, method: str, seed: int) -> KillReport:
    """Make `count` kills, of each sort of process in turn. A killed service or worker restarts at once."""
    report, rng = KillReport(), random.Random(seed)
    victims = itertools.cycle([*(role for role in reversed(roles) if role != "redis"), "training process"])
    with running_deployment(roles, lease) as deployment:
        dataset = deployment.upload(mixed_table(200).iloc[:, 5:10])
        request = {"model": "table", "method": method, "dataset": dataset}
        jobs = [deployment.submit(**request)]
        status = wait_until(lambda: (status := jobs[0].status()).finished and status)
        duration = (status.finished - status.started).total_seconds()
        while len(report.kills) < count and len(jobs) <= 3 * count:
            jobs.append(job := deployment.submit(**request))
            for _ in range(min(MAX_FAILED_ATTEMPTS - 2, count - len(report.kills))):
                is_publishing = partial(_is_publishing, deployment, job, deployment.bundles("table"))
                if training := _await_moment(deployment, job, duration, rng, is_publishing):
                    victim, publishing = next(victims), is_publishing()
                    restart_seconds, is_orphaned = _kill(deployment, job, victim, training)
                    report.kills.append(Kill(victim, publishing, restart_seconds))
                    report.orphans += is_orphaned
            wait_until(job.result)

        store = deployment.store
        versions = Counter(store.manifest(f"table@{number}").job for number in store.versions("table"))
        report.jobs = len(jobs)
        report.lost = sum(job.status().status != "succeeded" or not versions[job.id] for job in jobs)
        report.doubled = sum(versions[job.id] > 1 for job in jobs)
    return report


def _await_moment(
    deployment: Deployment, job: Job, duration: float, rng: random.Random, is_publishing: Callable[[], bool]
) -> psutil.Process | None:
    """Wait for a random moment of the attempt, and return its process unless the job has ended."""
    aimed, share = rng.random() < _AIMED_SHARE, rng.random()
    wait_until(lambda: job.result() or (job.status().status == "running" and deployment.training_process()))
    if aimed:
        wait_until(lambda: is_publishing() or job.result(), interval=0.002)
    wait_until(
        job.result, timeout=share * (_AIMED_SECONDS if aimed else duration), interval=0.002 if aimed else 0.05
    )
    return None if job.result() else deployment.training_process()


def _kill(
    deployment: Deployment, job: Job, victim: str, training: psutil.Process
) -> tuple[float | None, bool]:
    """Kill `victim`. Returns the seconds until the job restarted, and whether `training` was orphaned."""
    attempts, killed = job.status().attempts, time.time()
    if victim == "training process":
        with suppress(psutil.NoSuchProcess):
            training.kill()
    else:
        deployment.kill(victim)
        deployment.start(victim)

    is_orphaned = False
    # With a worker, the job does not depend on the service, and is expected to go on.
    if victim != "service" or "worker" not in deployment.processes:
        is_orphaned = not wait_until(lambda: has_exited(training), _ORPHAN_SECONDS)
        wait_until(lambda: job.result() or job.status().attempts > attempts)
    status = job.status()
    return status.started.timestamp() - killed if status.attempts > attempts else None, is_orphaned


def _is_publishing(deployment: Deployment, job: Job, earlier_bundles: list[str]) -> bool:
    is_committed = deployment.store.objects.get(f"jobs/{job.id}/verdict") is not None
    return is_committed or deployment.bundles("table") != earlier_bundles
