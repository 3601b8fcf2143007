import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from latentry.api.errors import InvalidInput
from latentry.service.batcher import Batcher
from support import samples


@pytest.fixture
def watched(stocked):
    """A lane to a real graph, the size of each batch that reached it, and a gate that can hold it up."""
    engine, batches, gate = stocked.load("readings").engine, [], threading.Event()
    engine.warm("encode")
    session = engine.sessions["encode"]

    def counting(wanted, feeds):
        batches.append(len(feeds["inputs"]))
        assert gate.wait(60)
        return session(wanted, feeds)

    engine.sessions["encode"] = counting
    gate.set()
    with ThreadPoolExecutor(2) as threads:
        yield Batcher(engine, "encode", ["codes"], threads, observe=lambda _: None), batches, gate


def together(lane, requests):
    async def gather():
        return await asyncio.gather(
            *(lane.infer({"inputs": rows}, 0) for rows in requests), return_exceptions=True
        )

    return asyncio.run(gather())


def test_requests_that_are_in_share_a_run_and_the_limit_counts_rows(watched, stocked):
    lane, batches, _ = watched
    requests = [samples.readings(count, seed=count) for count in (1, 3, 7, 1000, 20)]
    for rows, fields in zip(requests, together(lane, requests), strict=True):
        np.testing.assert_allclose(fields["codes"], stocked.load("readings").encode(rows), atol=1e-5)
    assert batches == [1011, 20]


def test_one_bad_request_in_a_batch_is_the_only_error(watched):
    requests = [samples.readings(2, seed=seed) for seed in range(16)]
    requests[9][1, 0] = np.inf
    outcomes = together(watched[0], requests)
    assert [index for index, outcome in enumerate(outcomes) if not isinstance(outcome, dict)] == [9]
    assert isinstance(outcomes[9], InvalidInput) and str(outcomes[9]).startswith("Row 1, ")


def test_work_whose_callers_have_gone_is_dropped(watched):
    lane, batches, gate = watched

    async def scenario():
        gate.clear()
        first = asyncio.create_task(lane.infer({"inputs": samples.readings(1)}, 0))
        while not batches:
            await asyncio.sleep(0.001)
        gone, stays = (
            asyncio.create_task(lane.infer({"inputs": samples.readings(count)}, 0)) for count in (1000, 999)
        )
        await asyncio.sleep(0.01)
        gone.cancel()
        await asyncio.sleep(0.01)
        gate.set()
        await asyncio.gather(first, stays)

    asyncio.run(scenario())
    assert batches == [1, 999]
