"""The few operations on files in which Windows differs, for the code that reads and reviews recordings."""

import contextlib
import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    NO_FOLLOW = 0
    _FLAGS = os.O_BINARY
    # Windows bars others from reading a locked range, so the lock is on a byte that no such file reaches.
    _LOCKED_BYTE = (1 << 31) - 2

    def read_at(fd: int, size: int, offset: int) -> bytes:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, size)

    def lock(fd: int, *, shared: bool) -> None:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_LOCK, 1)
        os.lseek(fd, 0, os.SEEK_SET)

    def share_like(fd: int, folder: Path) -> None:
        """Does nothing, because on Windows a new file inherits its folder's access list."""

else:
    import fcntl

    NO_FOLLOW = os.O_NOFOLLOW
    _FLAGS = os.O_NONBLOCK
    read_at = os.pread

    def lock(fd: int, *, shared: bool) -> None:
        """Waits for the lock, which lasts until the file is closed."""
        fcntl.flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def share_like(fd: int, folder: Path) -> None:
        """Lets whoever can write to the folder add to a new file in it, even if someone else, or root, made it."""
        status = folder.stat()
        with contextlib.suppress(OSError):
            os.fchmod(fd, status.st_mode & 0o666)
            os.fchown(fd, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def open_file(path: str | Path, flags: int) -> int:
    """Opens a file in binary mode. If a FIFO is in the file's place, this does not wait for a writer."""
    return os.open(path, flags | _FLAGS, 0o666)
