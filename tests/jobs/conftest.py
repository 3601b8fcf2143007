"""Real services, workers and training processes, with short leases and a fit that takes no time."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import psutil
import pytest

from latentry.cli.background import COMMAND, clean_environment
from latentry.models.datasets import Datasets
from latentry.models.store import Store
from latentry.models.store.job_index import JobRequest
from support.redis import RedisServer
from support.s3 import S3Server
from support.service import eventually, running_service


class Site:
    """One store and the processes around it. Deadlines are generous: they catch a hang, not slowness."""

    lease = 3

    def __init__(self, folder, cleanup, store=None):
        self.folder, self._cleanup = folder, cleanup
        self.store = store or Store(folder / "store")
        self.job_index = self.store.jobs
        self.table = folder / "table.csv"
        rows = np.random.default_rng(0).normal(size=(60, 3)).round(3)
        self.table.write_text("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
        self.scratch = folder / "scratch"
        self.scratch.mkdir()

    @property
    def _env(self):
        return {"LATENTRY_JOB_LEASE": str(self.lease), "TMPDIR": str(self.scratch)}

    def service(self, redis=None):
        """Start a service on the store."""
        env = self._env | ({"LATENTRY_REDIS": redis.url} if redis else {})
        return self._cleanup.enter_context(running_service(self.store.objects.url, env=env))

    def worker(self, redis):
        """Start a worker, and return its process."""
        command = [*COMMAND, "worker", "--store", self.store.objects.url]
        with (self.folder / "workers.log").open("a") as log:
            env = clean_environment({**self._env, "LATENTRY_REDIS": redis.url})
            worker = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        self._cleanup.enter_context(worker)
        self._cleanup.callback(worker.kill)
        return worker

    def worker_log(self):
        """All that the workers have printed."""
        return (self.folder / "workers.log").read_text()

    def request(self, **settings):
        """A job on the table, which is put in the store without the cost of reading it."""
        dataset = Datasets(self.store).add(self.table, {"problem": None, "columns": None})
        return {"model": "table", "dataset": dataset, "method": "pca", **settings}

    def submit(self, **settings):
        """Submit a job on the table, straight to the store."""
        return self.job_index.submit(JobRequest.parse(self.request(**settings)))

    def ended(self, id):
        """Wait for a job to finish, and return its status."""
        return self.until(lambda: (status := self.job_index.job(id).status()).finished and status)

    def training_process(self, *parents):
        """The id of the training process of one of these, once there is one."""

        def find():
            with suppress(psutil.Error):  # a child may end while it is looked at
                children = (child for parent in parents for child in psutil.Process(parent.pid).children())
                return next(
                    (child.pid for child in children if "latentry.training.job" in child.cmdline()), 0
                )

        return self.until(find)

    def gone(self, pid):
        """Wait for a process to end. An orphan may linger as a zombie, where nothing reaps them."""
        with suppress(psutil.NoSuchProcess):
            self.until(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)

    @contextmanager
    def held(self, pid):
        """Make a job last as long as the test needs, on any machine."""
        os.kill(pid, signal.SIGSTOP)
        yield
        os.kill(pid, signal.SIGCONT)

    def until(self, condition):
        """Wait for `condition` to be true, and return its value."""
        return eventually(condition, timeout=240)


@pytest.fixture
def site(tmp_path):
    """A `Site` on a folder."""
    with ExitStack() as cleanup:
        yield Site(tmp_path, cleanup)


@pytest.fixture
def s3_site(tmp_path, monkeypatch):
    """A `Site` on a bucket of a local S3 server."""
    with ExitStack() as cleanup:
        server = cleanup.enter_context(S3Server(tmp_path))
        site = Site(tmp_path, cleanup, server.store(monkeypatch))
        site.server = server
        yield site


@pytest.fixture(params=["without redis", "with redis"])
def runner(request, site):
    """Starts one more process that runs jobs, and returns it: a service, or a worker."""
    if request.param == "without redis":
        return lambda: site.service().process
    redis = request.getfixturevalue("redis")
    return lambda: site.worker(redis)


@pytest.fixture
def redis(tmp_path):
    """A real Redis server."""
    with RedisServer(tmp_path) as server:
        yield server
