"""System calls that `os` offers only if Python was built with a recent C library. conda's and uv's often were not."""

import ctypes
import os

_PIDFD_OPEN = 434  # on every architecture
_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(fd: int) -> int:
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def pidfd_open(pid: int) -> int:
    """A descriptor for the process. It closes on exec."""
    return _checked(_libc.syscall(ctypes.c_long(_PIDFD_OPEN), ctypes.c_long(pid), ctypes.c_long(0)))


def memfd_create(name: str) -> int:
    """A descriptor for a new file in memory. It closes on exec."""
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))
