"""The faults that must end alike whether a service runs the job or a worker does: both use a `Runner`."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil

from latentry.cli.background import COMMAND
from latentry.jobs.runner import Runner
from latentry.models.copying import copy_version
from latentry.models.manifest import WEIGHTS
from latentry.models.store.job import MAX_FAILED_ATTEMPTS, JobProgress
from latentry.training import train
from support import samples
from support.stores import bundle_file


def test_a_job_twice_its_lease_is_not_taken_over_and_the_next_for_its_name_waits(site, runner):
    runners = runner(), runner()
    jobs = site.submit(), site.submit()

    with site.held(site.training_process(*runners)):
        time.sleep(2 * site.lease)
        statuses = [job.status() for job in jobs]

    assert [(job.status, job.attempts) for job in statuses] == [("running", 1), ("queued", 0)]


def test_a_job_that_kills_its_process_every_time_is_given_up(site, runner):
    job, parent = site.submit(), runner()

    for _ in range(MAX_FAILED_ATTEMPTS):
        os.kill(training := site.training_process(parent), signal.SIGKILL)
        site.gone(training)
    status = site.ended(job.id)

    assert (status.status, status.attempts) == ("failed", MAX_FAILED_ATTEMPTS)
    assert "lack of memory" in status.error


def test_a_worker_whose_clock_is_behind_keeps_its_job(site):
    job = site.submit()
    attempt = job.claim("an hour behind", lease=3600)
    job.heartbeat(attempt, JobProgress(stage="fit"), lease=-3600)

    with ThreadPoolExecutor(1) as pool:
        rival = pool.submit(Runner(site.store).run, job.id)
        site.until(lambda: job.heartbeat(attempt, JobProgress(stage="fit"), lease=-3600) or rival.done())

    assert job.status().attempts == 1


def test_data_that_cannot_be_learned_fails_with_the_cause_and_is_not_retried(site):
    site.table.write_text("a,b\n" + "1,x\n" * 50)
    job = site.submit()

    Runner(site.store).run(job.id)

    status = job.status()
    assert (status.status, status.attempts, site.store.names()) == ("failed", 1, [])
    assert "constant" in status.error and str(site.folder) not in status.error


def test_a_job_that_finds_no_space_for_its_version_says_so_and_can_be_cancelled_with_none(site):
    """A limit on the size of files stands in for the full disk. The data fits it, and a version does not."""
    job = site.submit()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Runner(site.store).run, job.id)
        psutil.Process(site.training_process(psutil.Process())).rlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    (note,) = job.status().notes
    cancel = subprocess.run(
        ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", *COMMAND, "jobs", job.id, "--cancel", "--json"],
        env=os.environ | {"LATENTRY_STORE": site.store.objects.url},
        stdout=subprocess.PIPE,
        check=True,
    )

    assert "could not be written" in note and "space" in note
    assert json.loads(cancel.stdout)["status"] == job.status().status == "cancelled"
    assert site.store.objects.keys("models") == []


def test_a_job_is_gated_against_the_version_that_was_promoted_while_it_waited(site):
    job = site.submit()
    train(site.table, "table", method="pca", store=site.store)

    Runner(site.store).run(job.id)

    assert (job.status().version, site.store.manifest("table@2").parent) == (2, 1)
    assert "version 1" in job.status().reason


def test_a_retrain_of_a_damaged_version_names_the_file_and_changes_nothing_served(site, shared_store):
    copy_version(shared_store, "readings", site.store)
    bundle_file(site.store, "readings", WEIGHTS).write_bytes(b"damaged")
    pd.DataFrame(samples.readings(), columns=site.store.manifest("readings").data_schema.names).to_csv(
        site.table, index=False
    )
    job = site.submit(model="readings")

    Runner(site.store).run(job.id)

    status = job.status()
    assert status.status == "failed" and "weights.safetensors of readings@1 is damaged" in status.error
    assert (status.attempts, site.store.promotion("readings").version) == (1, 1)


def test_a_killed_fit_goes_on_from_its_checkpoint_which_ends_with_the_job(site, monkeypatch):
    (site.folder / "sitecustomize.py").write_text(
        "from latentry.training.trainer import checkpoints\ncheckpoints.INTERVAL = 0.1"
    )
    monkeypatch.setenv("PYTHONPATH", str(site.folder), prepend=os.pathsep)
    job, runner = site.submit(method="ae", options={"hidden": "8", "epochs": 500}), Runner(site.store)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(runner.run, job.id)
        site.until(lambda: site.store.objects.keys(job.checkpoints))
        os.kill(site.training_process(psutil.Process()), signal.SIGKILL)
    runner.run(job.id)

    status = job.status()
    assert (status.status, status.attempts, site.store.objects.keys(job.checkpoints)) == ("succeeded", 2, [])
    assert any(note.startswith("Resuming from a checkpoint") for note in status.notes)


def test_kills_at_random_moments_lose_no_job_and_double_none():
    command = [sys.executable, "-m", "benchmarks.faults", "kills", "--count=4", "--lease=3", "--json"]

    report = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout

    for tally in json.loads(report).values():
        assert (len(tally["kills"]), tally["lost"], tally["doubled"], tally["orphans"]) == (2, 0, 0, 0)
