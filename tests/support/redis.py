"""A real Redis on a free port, which a test can stop and start again."""

import shutil
import subprocess

import pytest
import redis

from support.service import eventually, free_port

PASSWORD = "sesame-4471"


class RedisServer:
    """A Redis process. It keeps nothing on disk, so a restart loses all its data."""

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
        """Start the server, and wait until it answers."""
        program = shutil.which("redis-server")
        if program is None:
            pytest.fail("There is no redis-server on the PATH; run `make tools`.")
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--requirepass", PASSWORD]
        self._process = subprocess.Popen([program, *settings], cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(self._is_up)

    def stop(self):
        """Kill the server."""
        self.client.close()
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        """Whether the server answers a ping."""
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
