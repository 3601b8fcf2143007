"""`latentry worker` processes behind a real Redis."""

import json
import os
import signal
import traceback
import zlib
from types import SimpleNamespace

import pytest
from rq import Callback, Queue
from rq.serializers import JSONSerializer

from latentry.api.errors import InvalidOption, SetupError, Unavailable
from latentry.jobs.runner import Runner
from latentry.jobs.worker import QUEUE, JobQueue, _Worker, run_worker
from support.redis import PASSWORD
from support.service import eventually


def queue_of(redis):
    """The RQ queue that workers read."""
    return Queue(QUEUE, connection=redis.client, serializer=JSONSerializer)


def take_a_message(redis, run):
    """A worker in this process, with `run` in place of training."""
    worker = _Worker(SimpleNamespace(run=run), redis.client)
    worker.job_monitoring_interval = 1
    worker.execute_job(*worker.dequeue_job_and_maintain_ttl(None))


def test_an_accepted_job_survives_a_redis_that_is_away_then_flushed_then_restarted(site, redis):
    service = site.service(redis)
    redis.stop()
    accepted = service.http.post("/jobs", json=site.request())
    assert accepted.status_code == 202
    assert service.http.get("/readyz").status_code == 200

    redis.start()
    site.until(lambda: queue_of(redis).count == 1)
    redis.client.flushall()
    site.until(lambda: queue_of(redis).count == 1)

    worker = site.worker(redis)
    training = site.training_process(worker)
    redis.stop()
    status = site.ended(accepted.json()["id"])
    assert (status.status, status.attempts, site.store.versions("table")) == ("succeeded", 1, [1])

    # The same worker takes the next job once Redis is back, and drops it when it is cancelled.
    site.gone(training)
    next_job = site.submit()
    redis.start()
    os.kill(training := site.training_process(worker), signal.SIGSTOP)
    assert service.http.delete(f"/jobs/{next_job.id}").json()["status"] == "cancelled"
    site.gone(training)
    assert site.store.versions("table") == [1]
    assert PASSWORD not in site.worker_log()


def test_a_job_outlives_a_killed_worker_a_stopped_one_and_a_killed_training_process(site, redis):
    job = site.submit()
    for ending, exit_status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
        worker = site.worker(redis)
        training = site.training_process(worker)
        worker.send_signal(ending)
        assert worker.wait(60) == exit_status
        site.gone(training)
        assert site.store.versions("table") == []
    assert job.status().status == "queued"

    os.kill(site.training_process(site.worker(redis)), signal.SIGKILL)
    status = site.ended(job.id)

    assert (status.status, status.attempts, site.store.versions("table")) == ("succeeded", 4, [1])


def test_a_doubled_message_starts_no_second_attempt_and_idle_workers_stop_cleanly(site, redis):
    job = site.submit()
    job.claim("another worker", lease=3600)
    JobQueue(redis.url).send([job.id])

    worker = site.worker(redis)
    site.until(lambda: not redis.client.keys("rq:job:*"))
    worker.terminate()

    assert (worker.wait(60), job.status().attempts) == (0, 1)


def test_a_waiting_job_has_one_message_and_it_is_json(redis):
    for _ in range(2):
        JobQueue(redis.url).send(["abc"])

    (message,) = queue_of(redis).job_ids
    assert json.loads(zlib.decompress(redis.client.hget(f"rq:job:{message}", "data")))[2] == ["abc"]


def test_a_worker_calls_no_function_that_a_message_names(site, redis, capsys):
    queue_of(redis).enqueue_call(
        "os.mkdir", args=[str(made := site.folder / "made")], on_success=Callback("builtins.print")
    )
    ran = []

    take_a_message(redis, ran.append)

    assert (ran, made.exists(), capsys.readouterr().out) == ([str(made)], False, "")


def test_a_worker_on_a_long_job_goes_on_telling_redis_that_it_is_alive(redis):
    JobQueue(redis.url).send(["abc"])
    (message,), beats = queue_of(redis).job_ids, set()

    def run(_):
        eventually(
            lambda: beats.add(redis.client.hget(f"rq:job:{message}", "last_heartbeat")) or len(beats) > 1
        )

    take_a_message(redis, run)

    assert len(beats) > 1


def test_a_message_that_redis_evicted_or_refused_is_sent_again_on_a_new_connection(redis):
    sender = JobQueue(redis.url)
    sender.send(["abc"])
    redis.client.delete(*redis.client.keys("rq:job:*"))
    assert Queue.dequeue_any([queue_of(redis)], None, connection=redis.client) is None

    redis.client.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="maxmemory"):
        sender.send(["abc"])
    eventually(lambda: len(redis.client.client_list()) == 1)
    redis.client.config_set("maxmemory", 0)
    sender.send(["abc"])

    assert [message.args for message in queue_of(redis).jobs] == [["abc"]]


@pytest.mark.parametrize(
    "url",
    ["redis://:hunter2/@127.0.0.1", "redis://127.0.0.1:9#hunter2@127.0.0.1", "redis://127.0.0.1?hunter2=1"],
)
def test_a_url_that_could_be_misread_is_refused_without_being_repeated(url):
    with pytest.raises(InvalidOption, match="percent-encoded") as raised:
        JobQueue(url)

    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_worker_that_cannot_use_redis_says_so_without_the_password(site, redis):
    with pytest.raises(Unavailable, match="Redis cannot be used") as wrong:
        run_worker(Runner(site.store), redis.url.replace(PASSWORD, "hunter2"))

    assert "hunter2" not in str(wrong.value)


def test_a_worker_told_to_use_a_gpu_that_is_not_there_refuses_to_start(site, redis, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    with pytest.raises(SetupError, match="CUDA"):
        run_worker(Runner(site.store, "cuda"), redis.url)
