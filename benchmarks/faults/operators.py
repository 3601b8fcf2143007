"""Whether what an operator asks for holds against real jobs, with kills at the worst moments."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx
import psutil

from latentry.cli.background import COMMAND
from latentry.jobs import Job, JobStatus

from ..workbench import ENVIRONMENT, mixed_table
from .health import Finding
from .site import Site, is_gone, running_site, until

_LEASE = 3  # seconds
_MAX_JOB_BYTES = 750 * 10**6
_MOST_BYTES = 10**9  # for the service and its children together
_TRIES = 10  # to catch a job in a moment that lasts some milliseconds


def operator_findings() -> Iterator[Finding]:
    """Every case in turn, on one service that runs its own jobs."""
    with (
        running_site(["service"], _LEASE, env={"LATENTRY_MAX_JOB_BYTES": str(_MAX_JOB_BYTES)}) as site,
        httpx.Client(timeout=120, trust_env=False) as http,
    ):
        cases = _Cases(site, http)
        yield "An idempotency key is used again after its job was pruned", *cases.reused_key()
        yield "A job is killed after it promotes, and is rolled back", *cases.rollback()
        yield "A job is killed as it publishes, and is cancelled", *cases.cancel()
        yield "A model is deleted as its job publishes", *cases.delete()
        yield "`prune` and `delete` can write no byte", *cases.no_space()
        yield "The service is killed during an upload", *cases.killed_upload()
        yield "A job with `hidden=4096,4096,4096`", *cases.too_large({"hidden": "4096,4096,4096"})
        yield "A job with `epochs=1e6`, on 20,000 rows", *cases.too_large({"epochs": 1e6})


class _Cases:
    """Each gives what was measured, and whether it passed."""

    def __init__(self, site: Site, http: httpx.Client) -> None:
        self._site, self._store, self._http = site, site.store, http
        self._request = {"model": "table", "method": "pca", "promote": "always"}

    def reused_key(self) -> tuple[str, bool]:
        versions = []
        for rows in (200, 300):
            versions.append(_ended(self._submit(rows, key="nightly")).version)
            self._command("prune", "--older-than=0")
        return f"stored versions {versions[0]} and {versions[1]}", versions == [1, 2]

    def rollback(self) -> tuple[str, bool]:
        for _ in range(_TRIES):
            served, job = self._store.promotion("table").version, self._submit()
            training = until(self._site.training_process)
            until(lambda served=served: self._store.promotion("table").version != served, step=0)
            _signal(training.suspend)
            if not self._store.verdict(self._store.manifest("table")):
                self._http.post(f"{self._site.url}/models/table/rollback").raise_for_status()
                training.kill()
                attempts, now = _ended(job).attempts, self._store.promotion("table").version
                return f"version {now} is served after {attempts} attempts", (now, attempts) == (served, 2)
            _signal(training.resume)
            _ended(job)
        return "the moment was missed", False

    def cancel(self) -> tuple[str, bool]:
        job, training = self._paused_while_publishing()
        versions = self._store.versions("table")
        training.kill()
        until(lambda: job.status().attempts > 1)
        status = self._http.delete(f"{self._site.url}/jobs/{job.id}").status_code
        return f"{status}; {_ended(job).status}", status == 200 and self._store.versions("table") == versions

    def delete(self) -> tuple[str, bool]:
        job, training = self._paused_while_publishing()
        self._store.delete("table")
        _signal(training.resume)
        until(lambda: is_gone(training))
        status, versions = job.status().status, self._store.versions("table")
        return f"{status}; {len(versions)} versions", status == "cancelled" and not versions

    def no_space(self) -> tuple[str, bool]:
        for _ in range(3):
            _ended(self._submit())
        left = []
        for words in (["prune", "--older-than=0", "--keep=1", "--rollbacks=1"], ["delete", "table"]):
            self._command(*words, most_bytes=0)
            left.append(len(self._store.versions("table")))
        return f"{left[0]} of 3 versions are left, and then {left[1]}", left == [2, 0]

    def killed_upload(self) -> tuple[str, bool]:
        def received() -> int:
            return sum(file.stat().st_size for file in self._site.folder.glob("latentry-upload-*/*"))

        def body() -> Iterator[bytes]:
            yield bytes(10**7)
            until(received)
            self._site.processes["service"].kill()
            self._site.processes["service"].wait()

        with suppress(httpx.TransportError):
            self._http.post(f"{self._site.url}/datasets", content=body())
        before = received()
        self._site.start("service")
        return f"{before:,} bytes are left, and {received()} after the next start", bool(before) > received()

    def too_large(self, options: dict[str, object]) -> tuple[str, bool]:
        job, peak = self._submit(20_000, model="large", method="ae", options=options), 0
        service, began = psutil.Process(self._site.processes["service"].pid), time.monotonic()
        while not job.result() and time.monotonic() - began < 300:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in (service, *service.children())))
            time.sleep(0.01)
        status, seconds = job.status(), time.monotonic() - began
        flag = next(
            (flag for flag in ("--max-job-bytes", "--max-job-seconds") if flag in (status.error or "")), None
        )
        measured = f"{status.status} in attempt {status.attempts}, naming `{flag}`, after {seconds:.0f} s"
        return f"{measured}; peak {peak / 1e6:.0f} MB", bool(
            flag
        ) and status.attempts == 1 and peak < _MOST_BYTES

    def _submit(self, rows: int = 200, key: str | None = None, **changes: object) -> Job:
        dataset = self._site.upload(mixed_table(rows).iloc[:, 5:10])
        return self._site.submit(key, **self._request | changes, dataset=dataset)

    def _paused_while_publishing(self) -> tuple[Job, psutil.Process]:
        """A job whose training process has begun to write its files, and has not stored its version."""
        for _ in range(_TRIES):
            bundles, job = self._site.bundles("table"), self._submit()
            training = until(self._site.training_process)
            until(lambda bundles=bundles: self._site.bundles("table") != bundles, step=0)
            _signal(training.suspend)
            if not job.version():
                return job, training
            _signal(training.resume)
            _ended(job)
        raise RuntimeError("No job could be caught as it published.")

    def _command(self, *words: str, most_bytes: int = resource.RLIM_INFINITY) -> None:
        subprocess.run(
            [*COMMAND, *words, "--store", self._store.objects.location],
            env=ENVIRONMENT,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        )


def _ended(job: Job) -> JobStatus:
    until(job.result)
    return job.status()


def _signal(send: Callable[[], None]) -> None:
    with suppress(psutil.NoSuchProcess):
        send()
