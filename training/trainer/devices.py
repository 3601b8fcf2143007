"""The device, the number of threads and the random seed of a fit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ...api.errors import SetupError
from ...models.recipe import DeviceChoice


def pick_device(choice: DeviceChoice) -> torch.device:
    """A GPU if there is one and `choice` allows it, and otherwise the CPU."""
    if choice != "cpu" and torch.cuda.is_available():
        if "LOCAL_RANK" in os.environ:  # under torchrun, a GPU for each process
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        return torch.device("cuda", torch.cuda.current_device())
    if choice == "cuda":
        obstacle = (
            "PyTorch found no usable GPU; check that `nvidia-smi` shows one"
            if torch.backends.cuda.is_built()
            else "this build of PyTorch has none; install a CUDA build"
        )
        raise SetupError(f"CUDA was asked for, but {obstacle}, or pass --device cpu.")
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def threads(parallel: bool) -> Iterator[None]:
    """Use one thread unless `parallel`: small work does not repay waking the others."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if parallel else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and restore the caller's afterwards."""
    on_gpu = device.type == "cuda"
    with (
        torch.random.fork_rng(devices=[device] if on_gpu else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield
