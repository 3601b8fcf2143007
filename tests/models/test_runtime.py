"""Choosing a device and a number of threads, and running a graph on them."""

import numpy as np
import onnxruntime
import pytest

from latentry.api.errors import SetupError
from latentry.data import cores
from latentry.models import runtime
from latentry.models.runtime import Runtime, run_bound
from support import samples
from support.stores import bundle_file


@pytest.fixture
def fresh_probes():
    """The probes are cached for the process, so they are run again before and after."""
    probes = (runtime._cuda_error, runtime._onnxruntime)
    for probe in probes:
        probe.cache_clear()
    yield
    for probe in probes:
        probe.cache_clear()


@pytest.mark.skipif(Runtime().device == "cuda", reason="this machine has CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_listed_but_does_not_start_is_not_taken(monkeypatch, fresh_probes):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    assert Runtime("auto").device == "cpu"
    with pytest.raises(SetupError, match="nvidia-smi"):
        Runtime("cuda")


def test_both_builds_at_once_are_refused(monkeypatch, tmp_path, fresh_probes):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SetupError, match="both installed"):
        Runtime()


def test_a_bound_run_gives_the_wanted_outputs_in_order(shared_store):
    session = onnxruntime.InferenceSession(bundle_file(shared_store, "readings", "cluster.onnx"))
    rows = samples.readings(9)
    distances, clusters = run_bound(session, "cpu", ["distances", "clusters"], {"inputs": rows})
    expected = shared_store.load("readings", device="cpu").cluster(rows)
    np.testing.assert_array_equal(clusters, expected.clusters)
    np.testing.assert_allclose(distances, expected.distances, atol=1e-6)


@pytest.mark.skipif(Runtime().device != "cuda", reason="needs CUDA")
def test_cuda_gives_the_cpus_numbers(shared_store):
    on_gpu, on_cpu = (
        shared_store.load("digits", device=device).encode(samples.digits()) for device in ("cuda", "cpu")
    )
    assert np.abs(on_gpu - on_cpu).max() <= 1e-3 * on_cpu.std()


def test_threads_stay_within_a_containers_quota(monkeypatch, tmp_path):
    monkeypatch.setattr(cores, "_CPU_QUOTA", quota := tmp_path / "cpu.max")
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64))
    assert Runtime("cpu").threads == 64
    for text, threads in (("max 100000", 64), ("150000 100000", 2), ("9000000 100000", 64)):
        quota.write_text(f"{text}\n")
        assert Runtime("cpu").threads == threads
