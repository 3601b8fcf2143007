"""ONNX Runtime on the GPU or the CPU. The only module that imports it."""

import ctypes
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ..api.errors import InvalidOption, SetupError, quoted
from ..data.cores import usable_cores
from .recipe import DeviceChoice

# ONNX Runtime reads this as it is imported, and otherwise sends usage events to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Session = Callable[[Sequence[str], Mapping[str, np.ndarray]], list[np.ndarray]]
"""Runs a graph: the names of the wanted outputs and the inputs by name, to those outputs."""

_MULTIPLY_ADDS_PER_SECOND = 3e10  # on one core
_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 keeps 10 bits, enough to move a row to another cluster
    "cudnn_conv_algo_search": "HEURISTIC",  # the default searches again for each new batch size
    "arena_extend_strategy": "kSameAsRequested",
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


class Runtime:
    """Opens graphs on one device. `device` is the one that ONNX Runtime really got."""

    def __init__(self, device: DeviceChoice = "auto", threads: int | None = None) -> None:
        if device not in get_args(DeviceChoice):
            raise InvalidOption(f"There is no device {quoted(device)}; choose from auto, cpu, cuda.")
        self.threads = threads or usable_cores()
        _onnxruntime()
        # The mild form of `tune_allocator`, for a process that is not ours: glibc raises its own thresholds
        # once it has seen a large block freed. This one is never touched, so it costs nothing.
        np.empty(2**23, np.uint8)
        cuda_error = None if device == "cpu" else _cuda_error()
        if device == "cuda" and cuda_error:
            raise SetupError(f"CUDA was asked for, but {cuda_error}, or pass --device cpu.")
        self.device: Literal["cpu", "cuda"] = "cpu" if device == "cpu" or cuda_error else "cuda"

    def open(self, graph: bytes) -> Session:
        """Open a serialised ONNX graph."""
        session = _session(graph, self.device, self.threads)
        if self.device == "cpu":
            # `session.run` first checks, in Python, what the engine already knows: a tenth of a one-row call.
            native = session._sess.run
            return lambda outputs, feeds: native(outputs, feeds, None)
        if session.get_providers()[0] != _CUDA:
            raise SetupError("ONNX Runtime lost the GPU; check the driver and its free memory.")
        return partial(run_bound, session, self.device)


def tune_allocator() -> None:
    """Have glibc keep freed memory for reuse, throughout this process. The service calls it.

    By default, a run's or a request's buffers go back to the kernel, and the next one pays a page fault for
    each 4 kB. Buffers of over 8 MiB, and any spare memory past 32 MiB, still go back.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(_M_ARENA_MAX, 2)  # or each thread keeps that much for itself


def run_bound(
    session: Any, device: str, outputs: Sequence[str], feeds: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """Run with inputs and outputs bound to the device: one copy in, one copy out, none in between."""
    binding = session.io_binding()
    for name, values in feeds.items():
        binding.bind_cpu_input(name, np.ascontiguousarray(values))
    for name in outputs:
        binding.bind_output(name, device)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def _session(graph: bytes, device: str, threads: int) -> Any:
    ort = _onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # An idle pool that spins takes the core that the next request needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # By default each session has an arena that never shrinks, and a memory plan for each batch size.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    providers = [(_CUDA, _CUDA_OPTIONS), _CPU] if device == "cuda" else [_CPU]
    return ort.InferenceSession(graph, options, providers=providers, enable_fallback=0)


@cache
def _onnxruntime() -> Any:
    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise SetupError(
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other's files; "
            "uninstall both, then install Latentry with either the cpu or the gpu extra."
        )
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise SetupError(
            "ONNX Runtime is not installed; install Latentry with the cpu or the gpu extra."
        ) from None
    return onnxruntime


@cache
def _cuda_error() -> str | None:
    """Why CUDA cannot be used and what to do, or None.

    Only opening a graph tells: the list of available providers names CUDA on a machine with no GPU, and a
    session then falls back silently.
    """
    ort = _onnxruntime()
    if _CUDA not in ort.get_available_providers():
        return "this build of ONNX Runtime has none; install Latentry with the gpu extra instead of cpu"
    from onnxruntime.datasets import get_example

    ort.set_default_logger_severity(4)
    ort.preload_dlls()
    fix = "check that `nvidia-smi` shows a GPU whose driver supports CUDA 13"
    try:
        session = _session(Path(get_example("sigmoid.onnx")).read_bytes(), "cuda", 1)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        return f"ONNX Runtime could not start it ({str(error).splitlines()[0][-200:]}); {fix}"
    return None if session.get_providers()[0] == _CUDA else f"ONNX Runtime found no usable GPU; {fix}"


def affordable_rows(cost: float, seconds: float) -> int:
    """How many rows of `cost` multiply-adds a core runs in about `seconds`, and at least one.

    It is estimated and not timed, so that a seed gives the same model under any load.
    """
    return max(1, int(seconds * _MULTIPLY_ADDS_PER_SECOND / max(cost, 1)))
