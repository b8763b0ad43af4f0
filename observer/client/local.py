"""Finds the observers that run on this machine, by their sockets."""

import os
import socket
import stat
from collections.abc import Collection
from pathlib import Path

from observer.client.transport import DEFAULT_SOCKET
from observer.linux.peers import peer_of

RUNTIME_VARIABLE = "OBSERVER_RUNTIME_DIR"
TEMPORARY_PREFIX = f"{DEFAULT_SOCKET.parent.name}-"
"""`run` and `watch` keep their socket in a folder whose name begins with this."""


def runtime_folders() -> list[Path]:
    """An observer makes its socket's folder in the first of these that it can write."""
    named = os.environ.get(RUNTIME_VARIABLE)
    return [Path(named).absolute()] if named else [DEFAULT_SOCKET.parent.parent, Path("/tmp")]


def local_sockets(trusted_users: Collection[int]) -> list[Path]:
    """The sockets on which a trusted user's observer answers.

    Anyone can make a folder in /tmp, so another user's socket could show made-up verdicts.
    """
    found = (path for folder in runtime_folders() for path in _named_like_ours(folder))
    return [path for path in found if _is_served_by(path, trusted_users)]


def is_usual(path: Path) -> bool:
    """Whether the socket is where a daemon listens by default."""
    return path.parent.name == DEFAULT_SOCKET.parent.name


def _named_like_ours(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name / DEFAULT_SOCKET.name for name in names if f"{name}-".startswith(TEMPORARY_PREFIX)]


def _is_served_by(path: Path, users: Collection[int]) -> bool:
    """Whether the folder, the socket and the listening process all belong to these users, with no symlink between."""
    try:
        folder, file = path.parent.lstat(), path.lstat()
        if not stat.S_ISDIR(folder.st_mode) or folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return False
        if not stat.S_ISSOCK(file.st_mode) or folder.st_uid not in users or file.st_uid not in users:
            return False
        return _listener(path) in users
    except OSError:
        return False


def _listener(path: Path) -> int:
    """The id of the user who listens on the socket."""
    handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # The path may be longer than a socket's address can be.
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(f"/proc/self/fd/{handle}")
            return peer_of(probe).uid
    finally:
        os.close(handle)
