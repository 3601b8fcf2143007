"""The batcher, on a real graph: what shares a run, whose error is whose, and batch invariance."""

import asyncio
import threading

import numpy as np
import pytest

from latentry.api.errors import InvalidInput
from latentry.api.operations import ENCODE, SCORE
from latentry.data.result import Result
from latentry.data.schema import Rows
from latentry.service.batcher import Batcher, Entry, is_batch_invariant
from latentry.service.executors import Executors, ThreadPool, yield_to_loop
from support import samples


@pytest.fixture
def watched(shared_store):
    """A batcher of a real graph, the size of each batch that reached it, and an event that can hold it up."""
    engine, batches, released = shared_store.load("readings").engine, [], threading.Event()
    engine.warm("encode")
    session = engine.sessions["encode"]

    def counting(wanted, feeds):
        batches.append(len(feeds["inputs"]))
        assert released.wait(60)
        return session(wanted, feeds)

    engine.sessions["encode"] = counting
    released.set()
    with ThreadPool(2) as threads:
        yield Batcher(engine, "encode", ["codes"], threads, observe=lambda *_: None), batches, released


class Unencoded(Entry):
    """An entry with no task, as the fast path makes them. It adds what its group gets to `delivered`."""

    def __init__(self, rows, delivered):
        self.options, self.inputs, self.size, self.group = ENCODE.options(), rows.tolist(), len(rows), "alike"
        self.delivered = delivered

    def deliver(self, group, outcome):
        self.delivered.append((len(group), outcome))


def encode(batcher, rows):
    """Start one request for the codes of `rows`."""
    return asyncio.create_task(batcher.run(ENCODE.options(), Rows(rows, "arrays"), len(rows)))


def together(batcher, requests):
    """The result or the error of each of the `requests`, which arrive at once."""

    async def gather():
        return await asyncio.gather(*(encode(batcher, rows) for rows in requests), return_exceptions=True)

    return asyncio.run(gather())


def test_requests_that_are_in_share_a_run_and_the_limit_counts_rows(watched, shared_store):
    batcher, batches, _ = watched
    requests = [samples.readings(count, seed=count) for count in (1, 3, 7, 1000, 20)]
    for rows, result in zip(requests, together(batcher, requests), strict=True):
        np.testing.assert_allclose(
            result.fields["codes"], shared_store.load("readings").encode(rows), atol=1e-5
        )
    assert batches == [1011, 20]


def test_one_bad_request_in_a_batch_is_the_only_error(watched):
    requests = [samples.readings(2, seed=seed) for seed in range(16)]
    requests[9][1, 0] = np.inf
    outcomes = together(watched[0], requests)
    assert [index for index, outcome in enumerate(outcomes) if not isinstance(outcome, Result)] == [9]
    assert isinstance(outcomes[9], InvalidInput) and str(outcomes[9]).startswith("Row 1, ")


def test_work_whose_clients_have_gone_is_dropped(watched):
    batcher, batches, released = watched

    async def scenario():
        released.clear()
        first = encode(batcher, samples.readings(1))
        while not batches:
            await asyncio.sleep(0.001)
        gone, stays = (encode(batcher, samples.readings(count)) for count in (1000, 999))
        await asyncio.sleep(0.01)
        gone.cancel()
        await asyncio.sleep(0.01)
        released.set()
        await asyncio.gather(first, stays)

    asyncio.run(scenario())
    assert batches == [1, 999]


@pytest.mark.parametrize(("debounced", "expected"), [(False, [1, 1, 1]), (True, [3])])
def test_requests_that_arrive_a_few_iterations_apart_share_a_run_if_debounced(watched, debounced, expected):
    batcher, batches, _ = watched
    batcher.is_quick, executors = lambda rows: True, Executors()

    async def request():
        if debounced:
            await executors.debounce()
        await encode(batcher, samples.readings(1))

    async def scenario():
        requests = []
        for _ in range(3):
            requests.append(asyncio.create_task(request()))
            for _ in range(4):
                await yield_to_loop()
        await asyncio.gather(*requests)

    asyncio.run(scenario())
    assert batches == expected


@pytest.mark.parametrize("is_quick", [True, False])
def test_entries_with_no_task_share_a_quick_run_and_are_handed_back_from_a_slow_one(
    watched, shared_store, is_quick
):
    batcher, batches, _ = watched
    batcher.is_quick, rows, delivered = lambda rows: is_quick, samples.readings(5), []

    async def scenario():
        awaited = encode(batcher, rows[4:])
        for part in (rows[:2], rows[2:4]):
            batcher.submit(Unencoded(part, delivered))
        return await awaited

    last, expected = asyncio.run(scenario()), shared_store.load("readings").encode(rows)
    np.testing.assert_allclose(last.fields["codes"], expected[4:], atol=1e-5)
    if is_quick:
        ((requests, result),) = delivered
        assert (requests, batches) == (2, [5])
        np.testing.assert_allclose(result.fields["codes"], expected[:4], atol=1e-5)
    else:
        assert [(size, type(outcome)) for size, outcome in delivered] == [
            (2, BlockingIOError)
        ] and batches == [1]


def test_a_graph_whose_last_bit_depends_on_the_size_of_the_run_is_not_batch_invariant(shared_store):
    engine = shared_store.load("readings").engine

    def the_same_for_any_size(_, feeds):
        return [feeds["noise"].copy()]

    def another_kernel_for_one_row(_, feeds):
        return [np.nextafter(feeds["noise"], 9) if len(feeds["noise"]) == 1 else feeds["noise"]]

    engine.sessions["generate"] = the_same_for_any_size
    assert is_batch_invariant(engine, ["outputs"])
    engine.sessions["generate"] = another_kernel_for_one_row
    assert not is_batch_invariant(engine, ["outputs"])


def test_a_graph_that_changes_a_row_in_a_hundred_is_not_batch_invariant(shared_store):
    """As the graphs of kmeans and som do, where threads split a run."""
    engine, random = shared_store.load("readings").engine, np.random.default_rng(0)
    engine.warm("generate")
    session = engine.sessions["generate"]

    def seldom_another_last_bit(outputs, feeds):
        (rows,) = session(outputs, feeds)
        slips = (random.random((len(rows), 1)) < 0.01) & (17 <= len(rows) < engine.chunk_rows)
        return [np.where(slips, np.nextafter(rows, np.inf), rows)]

    engine.sessions["generate"] = seldom_another_last_bit
    assert not any(is_batch_invariant(engine, ["outputs"]) for _ in range(20))


def test_work_that_runs_more_graphs_stays_off_the_event_loop_however_quick_it_is(shared_store):
    engine, seen, options = shared_store.load("readings").engine, set(), SCORE.options(explain=True)
    session = engine.open("denoise")

    def noting_its_thread(wanted, feeds):
        seen.add(threading.current_thread())
        return session(wanted, feeds)

    async def explain(threads):
        fields = engine.graph_outputs(SCORE, options)
        batcher = Batcher(engine, "reconstruct", fields, threads, observe=lambda *_: None, in_thread=True)
        for _ in range(10):
            await batcher.run(options, Rows(samples.readings(1), "arrays"), 1)

    engine.sessions["denoise"] = noting_its_thread
    with ThreadPool(1) as threads:
        asyncio.run(explain(threads))
    assert seen and threading.current_thread() not in seen
