"""Tells glibc's allocator to keep the memory that requests have used."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_memory_warm() -> None:
    """By default, a body's buffers go back to the kernel when it is answered, and the next body pays a page
    fault for each 4 kB of them. Buffers of over 8 MiB, and any spare memory past 32 MiB, still go back."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
        mallopt(_M_ARENA_MAX, 2)  # or each thread keeps that much for itself
