"""One process's folder in /proc, pinned so that a reused pid cannot lead to another process.

Links are read but never followed: a file system that the sandbox serves could hang a stat().
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_START_FIELD = 19  # of /proc/PID/stat, counted from the state


def cpu_ns(pid: int) -> int | None:
    """The exact CPU time of all a process's threads, in one system call. None if there is no such process."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # the id that clock_getcpuclockid() makes
    except OSError:
        return None


def started_before(pid: int, at: int) -> bool:
    """Whether the process is surely older than `at`, on the boot clock."""
    try:
        return (_start_tick(Path(f"/proc/{pid}/stat").read_bytes()) + 1) * _TICK_NS < at
    except OSError:
        return False


def _start_tick(stat: bytes) -> int:
    fields = stat.rpartition(b")")[2].split()
    if len(fields) <= _START_FIELD:
        raise ProcessLookupError
    return int(fields[_START_FIELD])


class ProcFolder:
    """An open folder in /proc. Every method raises OSError once the process has been reaped."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def read(self, name: str, limit: int = 1 << 16, offset: int = 0) -> bytes:
        fd = os.open(name, os.O_RDONLY, dir_fd=self._fd)
        try:
            data = bytearray()
            while len(data) < limit and (more := os.pread(fd, min(limit - len(data), 1 << 16), offset + len(data))):
                data += more
            return bytes(data)
        finally:
            os.close(fd)

    def link(self, name: str) -> bytes:
        return os.readlink(name.encode(), dir_fd=self._fd)

    def numbers(self, name: str, limit: int) -> list[int]:
        """The first entries of `fd` or `task`."""
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._fd)
        try:
            with os.scandir(fd) as entries:
                return [int(entry.name) for entry in islice(entries, limit)]
        finally:
            os.close(fd)

    def memory(self, address: int, size: int) -> bytes:
        """Reads the process's memory.

        Empty unless every page is resident, since a page fault could wait on the sandbox.
        """
        first, last = address // _PAGE, (address + size - 1) // _PAGE
        if size <= 0 or (address + size) >> 63:
            return b""
        pages = memoryview(self.read("pagemap", 8 * (last - first + 1), 8 * first)).cast("Q")
        return self.read("mem", size, address) if pages and all(page >> 63 for page in pages) else b""

    def confirm(self, start_ns: int) -> None:
        """Raises ProcessLookupError unless this is the process that started then, on the boot clock."""
        if abs(_start_tick(self.read("stat")) - start_ns // _TICK_NS) > 1:
            raise ProcessLookupError


@contextmanager
def pinned(pid: int, start_ns: int) -> Iterator[ProcFolder]:
    """Opens a process's folder. Raises ProcessLookupError or FileNotFoundError if the process has gone."""
    fd = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
    try:
        folder = ProcFolder(fd)
        folder.confirm(start_ns)
        yield folder
    finally:
        os.close(fd)
