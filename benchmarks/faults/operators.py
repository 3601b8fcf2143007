"""Whether an operator's rollback, cancel, delete or prune holds when jobs are killed at the worst moments."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import httpx
import psutil

from latentry.cli.background import COMMAND
from latentry.models.store.job import Job, JobStatus

from ..memory import resident_megabytes, track_peak
from ..processes import ENVIRONMENT, wait_until
from ..synthetic import mixed_table
from .deployment import CaseResult, Deployment, has_exited, running_deployment

_LEASE = 3  # seconds
_MAX_JOB_BYTES = 750 * 10**6
_MAX_MEGABYTES = 1000  # for the service and its children together
_TRIES = 10  # to catch a job in a moment that lasts some milliseconds


def operator_cases() -> Iterator[CaseResult]:
    """Run every case in turn, on one service that runs its own jobs."""
    env = {"LATENTRY_MAX_JOB_BYTES": str(_MAX_JOB_BYTES)}
    with running_deployment(["service"], _LEASE, env=env) as deployment:
        cases = _Cases(deployment)
        yield "An idempotency key is used again after its job was pruned", *cases.reused_key()
        yield "A job is killed after it promotes, and is rolled back", *cases.rollback()
        yield "A job is killed as it publishes, and is cancelled", *cases.cancel()
        yield "A model is deleted as its job publishes", *cases.delete()
        yield "`prune` and `delete` can write no byte", *cases.no_space()
        yield "The service is killed during an upload", *cases.killed_upload()
        yield "A job with `hidden=4096,4096,4096`", *cases.too_large({"hidden": "4096,4096,4096"})
        yield "A job with `epochs=1e6`, on 20,000 rows", *cases.too_large({"epochs": 1e6})


class _Cases:
    """The cases. Each returns what was measured, and whether it passed."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._store, self._http = deployment, deployment.store, deployment.http
        self._request = {"model": "table", "method": "pca", "promote": "always"}

    def reused_key(self) -> tuple[str, bool]:
        """An idempotency key starts a new job once its first job has been pruned."""
        versions = []
        for rows in (200, 300):
            versions.append(_wait_for_end(self._submit(rows, key="nightly")).version)
            self._command("prune", "--older-than=0")
        return f"stored versions {versions[0]} and {versions[1]}", versions == [1, 2]

    def rollback(self) -> tuple[str, bool]:
        """A job that is killed after promoting does not undo a rollback when it is retried."""
        for _ in range(_TRIES):
            served, job = self._store.promotion("table").version, self._submit()
            training = wait_until(self._deployment.training_process)
            wait_until(lambda served=served: self._store.promotion("table").version != served, interval=0)
            _signal(training.suspend)
            if not self._store.verdict(self._store.manifest("table")):
                self._http.post(f"{self._deployment.url}/models/table/rollback").raise_for_status()
                training.kill()
                attempts, now = _wait_for_end(job).attempts, self._store.promotion("table").version
                return f"version {now} is served after {attempts} attempts", (now, attempts) == (served, 2)
            _signal(training.resume)
            _wait_for_end(job)
        return "the moment was missed", False

    def cancel(self) -> tuple[str, bool]:
        """A job that is killed while publishing can still be cancelled, and stores no version."""
        job, training = self._paused_while_publishing()
        versions = self._store.versions("table")
        training.kill()
        wait_until(lambda: job.status().attempts > 1)
        status = self._http.delete(f"{self._deployment.url}/jobs/{job.id}").status_code
        return f"{status}; {_wait_for_end(job).status}", status == 200 and self._store.versions(
            "table"
        ) == versions

    def delete(self) -> tuple[str, bool]:
        """Deleting a model cancels the job that is publishing it."""
        job, training = self._paused_while_publishing()
        self._store.delete("table")
        _signal(training.resume)
        wait_until(lambda: has_exited(training))
        status, versions = job.status().status, self._store.versions("table")
        return f"{status}; {len(versions)} versions", status == "cancelled" and not versions

    def no_space(self) -> tuple[str, bool]:
        """`prune` and `delete` work on a full disk."""
        for _ in range(3):
            _wait_for_end(self._submit())
        left = []
        for words in (["prune", "--older-than=0", "--keep=1", "--rollbacks=1"], ["delete", "table"]):
            self._command(*words, max_file_bytes=0)
            left.append(len(self._store.versions("table")))
        return f"{left[0]} of 3 versions are left, and then {left[1]}", left == [2, 0]

    def killed_upload(self) -> tuple[str, bool]:
        """The next start removes the partial upload that a killed service left."""

        def received() -> int:
            return sum(file.stat().st_size for file in self._deployment.folder.glob("latentry-upload-*/*"))

        def body() -> Iterator[bytes]:
            yield bytes(10**7)
            wait_until(received)
            self._deployment.kill("service")

        with suppress(httpx.TransportError):
            self._http.post(f"{self._deployment.url}/datasets", content=body())
        before = received()
        self._deployment.start("service")
        return f"{before:,} bytes are left, and {received()} after the next start", bool(before) > received()

    def too_large(self, options: dict[str, object]) -> tuple[str, bool]:
        """A job over a limit fails in its first attempt, naming the flag, and memory stays bounded."""
        job = self._submit(20_000, model="large", method="ae", options=options)
        began = time.monotonic()
        with track_peak(partial(resident_megabytes, self._deployment.processes["service"].pid)) as peak:
            wait_until(job.result, timeout=300)
        status, seconds = job.status(), time.monotonic() - began
        flags = ("--max-job-bytes", "--max-job-seconds")
        flag = next((flag for flag in flags if flag in (status.error or "")), None)
        measured = f"{status.status} in attempt {status.attempts}, naming `{flag}`, after {seconds:.0f} s"
        passed = flag is not None and status.attempts == 1 and peak.megabytes < _MAX_MEGABYTES
        return f"{measured}; peak {peak.megabytes:.0f} MB", passed

    def _submit(self, rows: int = 200, key: str | None = None, **changes: object) -> Job:
        dataset = self._deployment.upload(mixed_table(rows).iloc[:, 5:10])
        return self._deployment.submit(key, **self._request | changes, dataset=dataset)

    def _paused_while_publishing(self) -> tuple[Job, psutil.Process]:
        """Submit a job, and suspend it after it begins writing files but before it stores its version."""
        for _ in range(_TRIES):
            bundles, job = self._deployment.bundles("table"), self._submit()
            training = wait_until(self._deployment.training_process)
            wait_until(lambda bundles=bundles: self._deployment.bundles("table") != bundles, interval=0)
            _signal(training.suspend)
            if not job.version():
                return job, training
            _signal(training.resume)
            _wait_for_end(job)
        raise RuntimeError("No job could be caught as it published.")

    def _command(self, *words: str, max_file_bytes: int = resource.RLIM_INFINITY) -> None:
        subprocess.run(
            [*COMMAND, *words, "--store", self._store.objects.location],
            env=ENVIRONMENT,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
        )


def _wait_for_end(job: Job) -> JobStatus:
    wait_until(job.result)
    return job.status()


def _signal(send: Callable[[], None]) -> None:
    with suppress(psutil.NoSuchProcess):
        send()
