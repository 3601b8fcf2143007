"""`python -m benchmarks.similar`: recall and speed of `/similar` on a million codes, beside faiss's HNSW.

The service has one core and the caller the other. faiss runs in this process, on one thread, on the same
codes, with its usual 32 links and the least efSearch that matches our recall.
"""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import faiss
import numpy as np
import orjson
import pandas as pd

from latentry.models import Store
from latentry.training import train
from latentry.training.progress import SilentProgress

from . import datasets
from .load import API_KEY, JSON, HttpRequest, post
from .processes import serve
from .results import Targets, describe_machine, print_header, print_row

SIZE, K, QUERIES, ROUNDS = 32, 10, 1000, 9
PEER_LINKS, MAX_PEER_BREADTH = 32, 4096
MIN_RECALL, MAX_SECONDS, MIN_RATIO = 0.95, 0.002, 0.5
TRAINING_ROWS = 20_000


def _rotated(store: Store, name: str, rows: np.ndarray) -> np.ndarray:
    """Train a model whose codes are about these rows. They are rotated first, to even the columns' scales."""
    rows = rows @ np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0].astype(np.float32)
    train(rows[:TRAINING_ROWS], name, store=store, method="pca", latent=SIZE, progress=SilentProgress())
    return rows


def census(store: Store, count: int) -> pd.DataFrame:
    """Rows that the default model of Adult generates. With no sampling weight, many of them are equal."""
    table = datasets.read_table("adult", na_values="?").drop(columns="fnlwgt")
    train(table, "census", store=store, latent=SIZE, time_limit=30, progress=SilentProgress())
    return store.load("census").generate(count, seed=0, form="pandas").outputs


def patches(store: Store, count: int) -> np.ndarray:
    """The first principal components of 8x8 colour patches of EuroSAT."""
    windows = np.lib.stride_tricks.sliding_window_view(datasets.eurosat()[0].images, (8, 8), axis=(1, 2))
    places = np.random.default_rng(0).choice(np.prod(windows.shape[:3]), count, replace=False)
    pixels = windows[np.unravel_index(places, windows.shape[:3])].reshape(count, -1)
    axes = np.linalg.eigh(np.cov(pixels[:TRAINING_ROWS].T))[1][:, -SIZE:].astype(np.float32)
    return _rotated(store, "patches", pixels @ axes)


def noise(store: Store, count: int) -> np.ndarray:
    """Standard normal numbers: no structure at all, which is the worst case for a graph."""
    return _rotated(store, "noise", np.random.default_rng(0).standard_normal((count, SIZE), np.float32))


SETS: dict[str, Callable[[Store, int], Any]] = {"census": census, "patches": patches, "noise": noise}


def prepare(folder: Path, name: str, count: int) -> None:
    """Fill `folder` with a store that has the index, the queries and their codes, and faiss's index."""
    store = Store(folder / "store")
    if name in store.names():  # from a run that was interrupted
        store.delete(name)
    rows = SETS[name](store, count + QUERIES)
    rows, queries = rows[:count], rows[count:]
    started = time.process_time()
    store.index(name, rows)
    facts = {"seconds": time.process_time() - started}
    model, peer = store.load(name), faiss.IndexHNSWFlat(SIZE, PEER_LINKS)
    peer.add(np.asarray(model.encode(rows), np.float32))
    faiss.write_index(peer, str(folder / "peer.faiss"))
    np.save(folder / "queries.npy", np.asarray(model.encode(queries), np.float32))
    is_table = isinstance(queries, pd.DataFrame)
    inputs = orjson.loads(queries.to_json(orient="records")) if is_table else queries.round(6).tolist()
    (folder / "facts.json").write_bytes(orjson.dumps(facts | {"inputs": inputs}))


class Truth:
    """Judges answers by their distances, so that any of several equal rows is right."""

    def __init__(self, codes: np.ndarray, queries: np.ndarray) -> None:
        self._codes, self._queries = codes, queries
        candidates = faiss.knn(queries, codes, 10 * K)[1]  # its own distances are rounded
        self._furthest = np.sort(self._distances(candidates))[:, K - 1 : K]

    def recall(self, rows: np.ndarray) -> float:
        """The share of `(queries, K)` rows that are among the true `K` nearest."""
        return float(np.mean((rows >= 0) & (self._distances(rows) <= self._furthest * 1.0001 + 1e-5)))

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._codes[rows] - self._queries[:, None], axis=2)


def match_recall(peer: Any, queries: np.ndarray, truth: Truth, recall: float) -> float:
    """Give faiss the least efSearch that reaches `recall`, or else the most. Returns what it reaches."""

    def reached(breadth: int) -> float:
        peer.hnsw.efSearch = breadth
        return truth.recall(peer.search(queries, K)[1])

    low, high = K - 1, K
    while reached(high) < recall and high < MAX_PEER_BREADTH:
        low, high = high, min(2 * high, MAX_PEER_BREADTH)
    while high - low > max(1, high // 50):
        middle = (low + high) // 2
        low, high = (low, middle) if reached(middle) >= recall else (middle, high)
    return reached(high)


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    """The wall time of one call."""
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def measure(folder: Path, name: str, targets: Targets) -> None:
    """Print one set's row of the table."""
    facts, queries = orjson.loads((folder / "facts.json").read_bytes()), np.load(folder / "queries.npy")
    peer = faiss.read_index(str(folder / "peer.faiss"))
    truth, path = Truth(peer.reconstruct_n(0, peer.ntotal), queries), f"/similar?model={name}"
    singles = [orjson.dumps({"inputs": [row]}) for row in facts["inputs"]]
    whole, headers = orjson.dumps({"inputs": facts["inputs"]}), HttpRequest(path, b"", JSON).headers
    with serve(Store(folder / "store"), env={"LATENTRY_API_KEY": API_KEY}, pinned=True) as service:
        connection = HTTPConnection(service.url.removeprefix("http://"))

        def ask(body: bytes) -> np.ndarray:
            return orjson.loads(post(connection, path, body, headers)[1])["ids"]

        recall = truth.recall(np.concatenate([ask(body) for body in singles]))
        p50, p99 = np.percentile([seconds_of(ask, body) for body in singles * 3], [50, 99])
        connection.close()  # it would be idle for longer than the service waits
        peer_recall = match_recall(peer, queries, truth, recall)
        rounds = [(seconds_of(ask, whole), seconds_of(peer.search, queries, K)) for _ in range(ROUNDS)]
        connection.close()
    (ours, theirs), ratio = np.median(rounds, axis=0), np.median([theirs / ours for ours, theirs in rounds])
    print_row(
        name,
        targets.at_least(recall, MIN_RECALL, ".3f"),
        targets.at_most(1000 * p50, 1000 * MAX_SECONDS, ".2f"),
        f"{1000 * p99:.2f}",
        f"{QUERIES / ours:,.0f}",
        f"{QUERIES / theirs:,.0f}",
        f"{peer_recall:.3f}",
        targets.at_least(float(ratio), MIN_RATIO, ".2f"),
        f"{facts['seconds']:.0f}",
    )


def main() -> int:
    """Build what is not built yet, measure each set, and return the exit status."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"Any of {', '.join(SETS)}. (default: all)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="In each index. (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the indexes here, and reuse them.")
    arguments, targets = parser.parse_args(), Targets()
    if unknown := set(arguments.sets) - SETS.keys():
        parser.error(f"there is no set {min(unknown)}")
    with TemporaryDirectory() as scratch:
        root = arguments.keep or Path(scratch)
        folders = {name: root / f"{name}-{arguments.rows}" for name in arguments.sets or SETS}
        for name, folder in folders.items():
            if not (folder / "facts.json").exists():
                folder.mkdir(parents=True, exist_ok=True)
                prepare(folder, name, arguments.rows)
        faiss.omp_set_num_threads(1)
        print(f"{arguments.rows:,} codes of {SIZE}, k={K}. {describe_machine()}\n")
        print_header(
            "Codes | Recall | One query, p50 ms | p99 ms | Queries/s, 1,000 a call | faiss | Its recall "
            "| Ratio | CPU seconds to index"
        )
        for name, folder in folders.items():
            measure(folder, name, targets)
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
