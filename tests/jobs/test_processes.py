"""A child process ends at its limits and with its caller, and leaves no data in the temporary folder."""

import asyncio
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from latentry.api.errors import TooLarge, Unavailable
from latentry.jobs import processes
from latentry.jobs.processes import ProcessLimits, oom_kills
from latentry.jobs.runner import Runner
from latentry.jobs.uploads import Uploads
from latentry.training import job as training_job
from support.service import running_service

MB = 10**6


def upload_begun(service, length, body):
    """An open socket that has sent `body`, the start of an upload of `length` bytes."""
    address = urlsplit(service.url)
    sender = socket.create_connection((address.hostname, address.port))
    sender.sendall(
        b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (length, body)
    )
    return sender


def test_a_job_that_passes_the_memory_limit_fails_once_and_says_so(site):
    job = site.submit(method="ae", options={"hidden": "4096,4096,4096"})

    Runner(site.store, limits=ProcessLimits(bytes=700 * MB)).run(job.id)

    status = job.status()
    assert (status.status, status.attempts, site.job_index.due()) == ("failed", 1, [])
    assert "memory limit of 700,000,000 bytes (see --max-job-bytes)" in status.error


def test_a_job_that_passes_the_time_limit_fails_once_and_the_next_gets_its_turn(site):
    endless, next_in_line = site.submit(method="ae", options={"epochs": 1e6}), site.submit()

    Runner(site.store, limits=ProcessLimits(seconds=1)).run(endless.id)

    status = endless.status()
    assert (status.status, status.attempts, site.job_index.due()) == ("failed", 1, [next_in_line.id])
    assert "time limit of 1 seconds (see --max-job-seconds)" in status.error


def test_a_job_that_the_system_kills_for_memory_is_not_tried_again(site, monkeypatch):
    job = site.submit()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Runner(site.store).run, job.id)
        training = site.training_process(psutil.Process())
        site.until(lambda: job.status().stage)
        monkeypatch.setattr(processes, "oom_kills", lambda: oom_kills() + 1)
        os.kill(training, signal.SIGKILL)

    assert job.status().status == "failed" and "killed by the system for lack of memory" in job.status().error


@pytest.mark.parametrize(("hours", "is_refused"), [(2.5, False), (400, True)])
def test_a_fit_that_would_take_many_times_the_limit_fails_early(monkeypatch, hours, is_refused):
    clock = [0.0]
    monkeypatch.setattr(
        training_job,
        "time",
        type("Clock", (), dict.fromkeys(["monotonic", "process_time"], lambda: clock[0])),
    )
    reporter = training_job._Reporter(lambda **_: None, lambda: True, max_seconds=3600)

    def fit():
        for clock[0] in range(60):
            reporter.update("fit", clock[0] / (hours * 3600))

    if is_refused:
        with pytest.raises(TooLarge, match=r"would take about 16 days.*--max-job-seconds"):
            fit()
    else:
        fit()
    assert (clock[0] < 30) == is_refused


@pytest.mark.parametrize(("flag", "value"), [("--max-job-bytes", 20 * MB), ("--max-job-seconds", 0.01)])
def test_an_upload_whose_reading_passes_a_limit_gets_413(site, flag, value):
    with running_service(site.store.objects.url, flag, value) as service:
        reply = service.http.post("/datasets", content=site.table.read_bytes())

    assert reply.status_code == 413 and flag in reply.json()["error"]


def test_an_upload_is_read_no_further_once_its_sender_hangs_up(site):
    service, body = site.service(), site.table.read_bytes()
    with upload_begun(service, len(body), body):
        (reader,) = site.until(psutil.Process(service.process.pid).children)
        site.until(lambda: "latentry.jobs.inspection" in reader.cmdline())
        reader.suspend()  # as a file that takes hours would

    site.gone(reader.pid)
    assert service.http.post("/datasets", content=body).json()["rows"] == 60
    site.until(lambda: not list(site.scratch.iterdir()))


def test_an_upload_that_is_still_being_read_as_the_service_stops_gets_503(site):
    uploads = Uploads(site.store, ProcessLimits())

    async def stopped_meanwhile():
        reading = asyncio.create_task(uploads.add(site.table))
        await asyncio.sleep(0)
        uploads.stop(grace=0)
        await reading

    with pytest.raises(Unavailable, match="service is stopping"):
        asyncio.run(stopped_meanwhile())
    assert site.store.objects.keys("datasets") == []


def test_a_job_is_handed_back_even_if_some_other_process_was_killed_for_memory(site, monkeypatch):
    job, runner = site.submit(), Runner(site.store)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(runner.run, job.id)
        os.kill(site.training_process(psutil.Process()), signal.SIGSTOP)
        site.until(lambda: job.status().stage)
        monkeypatch.setattr(processes, "oom_kills", lambda: oom_kills() + 1)
        runner.stopping.set()

    assert job.status().status == "queued"


def test_what_a_killed_service_had_received_is_erased_at_the_next_start_and_a_live_ones_is_not(site):
    killed, live = site.service(), site.service()
    with upload_begun(killed, 2 * MB, bytes(MB)), upload_begun(live, 2 * MB, bytes(MB)):
        site.until(lambda: len(list(site.scratch.glob("*/data"))) == 2)
        killed.process.kill()
        killed.process.wait()

        site.service()

        assert len(list(site.scratch.iterdir())) == 1


def test_only_latentrys_own_scratch_files_are_erased(tmp_path, monkeypatch):
    monkeypatch.setattr(processes.tempfile, "tempdir", str(tmp_path))
    own, left = tmp_path / "latentry-job-2027jan2", tmp_path / "latentry-upload-abcdefgh.scratch"
    for folder in (own, left):
        folder.mkdir()
        (folder / "file").touch()
    (tmp_path / "latentry-job-abcdefgh.scratch").symlink_to(own)

    processes.erase_abandoned()

    assert (own / "file").exists() and not left.exists()


def test_the_default_memory_limit_is_within_a_containers(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_CGROUPS", tmp_path)
    (tmp_path / "memory").mkdir()
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / file).write_text(f"{3000 * MB}\n")

    assert processes.usable_memory() == min(3000 * MB, psutil.virtual_memory().total)
    assert ProcessLimits().memory() < 2700 * MB
