"""The tracker of the requests in flight. `test_limits.py` tests its limits through a running service."""

import asyncio
import gc
import weakref
from contextlib import suppress

from latentry.service.metrics import Metrics
from latentry.service.request import RequestContext, RequestTracker
from latentry.service.settings import MIB, Settings


class Cycle:
    """An object that only the garbage collector frees, as are the messages of a cancelled gRPC stream."""

    def __init__(self):
        self.itself = self


def test_old_garbage_is_collected_once_cancelled_requests_have_held_a_quarter_of_the_memory():
    tracker = RequestTracker(Settings(max_pending_bytes=6 * MIB), Metrics(dict))

    async def cancelled_request():
        with suppress(asyncio.CancelledError), RequestContext(tracker, "encode") as context:
            context.hold(MIB)
            raise asyncio.CancelledError

    cycle = Cycle()
    gc.collect()  # which moves it to the oldest generation
    garbage = weakref.ref(cycle)
    del cycle
    for is_collected in (False, True):
        asyncio.run(cancelled_request())
        tracker.collect_garbage()
        assert (garbage() is None) == is_collected
