"""A service whose jobs stay queued, since it has a Redis and no worker."""

import shutil
from contextlib import contextmanager

from latentry.models import Store

from .redis import RedisServer
from .service import running_service


@contextmanager
def queueing_service(shared_store, folder):
    """Run such a service on a copy of the given store. The copy is its `store` attribute."""
    store = Store(shutil.copytree(shared_store.objects.location, folder / "store"))
    with RedisServer(folder) as redis, running_service(folder / "store", "--redis", redis.url) as service:
        service.store = store
        yield service
