"""A real Redis on a free port, which a test can stop and start again."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import redis

from support.service import eventually, free_port

PASSWORD = "sesame-4471"

_TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


class RedisServer:
    """It keeps nothing on disk, so a restart loses all its data."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self._folder = folder

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        program = shutil.which("redis-server", path=f"{os.environ['PATH']}{os.pathsep}{_TOOLS}")
        if program is None:
            pytest.fail("There is no redis-server; run `make redis-server`.")
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--requirepass", PASSWORD]
        self._process = subprocess.Popen([program, *settings], cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def stop(self):
        self.client.close()
        self._process.kill()
        self._process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
