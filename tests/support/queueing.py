"""A service whose jobs stay queued, since it has a Redis and no worker."""

import shutil
from contextlib import contextmanager

from latentry.models import Store

from .redis import RedisServer
from .service import running_service


@contextmanager
def queueing_service(stocked, folder):
    """On a copy of the store `stocked`, which is its `store`."""
    store = Store(shutil.copytree(stocked.objects.location, folder / "store"))
    with RedisServer(folder) as redis, running_service(folder / "store", "--redis", redis.url) as service:
        service.store = store
        yield service
