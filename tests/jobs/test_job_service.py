"""`latentry serve` running its own jobs."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil

from latentry.jobs.runner import Runner

ROW = {"inputs": [{"a": 0.1, "b": 0.2, "c": 0.3}]}


def test_an_upload_becomes_a_served_model_which_goes_on_serving_through_a_cancelled_retrain(site):
    service = site.service()
    http = service.http
    dataset = http.post("/datasets", content=site.table.read_bytes()).json()["id"]
    accepted = http.post("/jobs", json={"model": "table", "dataset": dataset, "method": "pca"})
    assert accepted.status_code == 202

    with http.stream("GET", f"{accepted.headers['location']}/events") as stream:
        events = [json.loads(line.removeprefix("data: ")) for line in stream.iter_lines() if line]
    progress, last = [event["progress"] for event in events], events[-1]
    assert (last["status"], last["version"], last["promoted"], last["error"]) == ("succeeded", 1, True, None)
    assert progress == sorted(progress) and (progress[0], progress[-1]) == (0, 1)
    assert "running" in [event["status"] for event in events]
    assert site.store.manifest("table").job == last["id"]
    site.until(lambda: http.post("/encode?model=table", json=ROW).status_code == 200)

    running, queued = (http.post("/jobs", json=site.request()).json()["id"] for _ in range(2))
    training = site.training_process(service.process)
    os.kill(training, signal.SIGSTOP)
    site.until(lambda: os.getpriority(os.PRIO_PROCESS, training) >= 10)
    assert http.post("/encode?model=table", json=ROW).json()["version"] == 1
    assert [job["status"] for job in http.get("/jobs").json()["jobs"]] == ["queued", "running", "succeeded"]

    assert [http.delete(f"/jobs/{id}").json()["status"] for id in (queued, running)] == ["cancelled"] * 2
    site.gone(training)
    assert http.get(f"/jobs/{queued}").json()["attempts"] == 0
    assert site.store.versions("table") == [1]
    site.until(lambda: not list(site.scratch.glob("latentry-job-*")))


def test_a_job_outlives_a_stopped_service_and_a_killed_one(site):
    job = site.submit()
    for ending in (signal.SIGTERM, signal.SIGKILL):
        service = site.service()
        training = site.training_process(service.process)
        service.process.send_signal(ending)
        service.process.wait()
        site.gone(training)
        assert site.store.versions("table") == []

    site.service()
    status = site.ended(job.id)

    assert (status.status, status.attempts, site.store.versions("table")) == ("succeeded", 3, [1])


def test_a_store_that_cannot_be_used_leaves_the_job_to_be_tried_again(site):
    job = site.submit()
    (site.folder / "store/models").write_text("a file where a folder belongs")

    Runner(site.store, lease=site.lease).run(job.id)

    status = job.status()
    assert (status.status, status.error) == ("queued", None)
    assert "Attempt 1 ended early. The store" in status.notes[0]
    site.until(lambda: site.job_index.due() == [job.id])


def test_a_hung_training_process_is_killed_and_the_next_is_given_longer(site):
    job, runner = site.submit(), Runner(site.store, lease=site.lease, hang_seconds=1)

    for seconds in (1, 2):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(runner.run, job.id)
            os.kill(training := site.training_process(psutil.Process()), signal.SIGSTOP)
        assert not psutil.pid_exists(training)
        assert f"hung, with no progress for {seconds} seconds" in job.status().notes[0]
        assert site.job_index.due() == [job.id]
