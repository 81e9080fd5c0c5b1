"""Tunes how the C library keeps freed memory."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_large_buffers() -> None:
    """glibc gives each request's buffers back to the kernel, and faulting them in again is a fifth of intake's CPU."""
    _set(_M_MMAP_THRESHOLD, 8 * 2**20)
    _set(_M_TRIM_THRESHOLD, 24 * 2**20)


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps what it has freed. Call this before any thread starts."""
    _set(_M_ARENA_MAX, 1)


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
