"""The cgroup v2 tree, whether it is the only one or stands beside v1."""

import functools
import os
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from observer.errors import InputError, ObserverError


@functools.cache
def _mount() -> tuple[Path, str]:
    """Where the tree is mounted, and which cgroup is at the top of that mount."""
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        place, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup2 "):
            _, _, _, top, mount_point, *_ = place.split()
            return Path(mount_point), top
    raise ObserverError(
        "cannot tell sandboxes apart: no cgroup v2 tree is mounted; boot with systemd.unified_cgroup_hierarchy=1"
    )


def root() -> Path:
    return _mount()[0]


def own() -> Path:
    """The observer's own cgroup or, where that is outside the mounted part of the tree, the top."""
    return of_process(os.getpid())


def of_process(pid: int) -> Path:
    """A process's cgroup or, where that is outside the mounted part of the tree, the top."""
    mount_point, top = _mount()
    # /proc may be that of another PID namespace, in which only "self" is sure to mean the observer.
    name = Path("/proc", "self" if pid == os.getpid() else str(pid), "cgroup").read_text().rpartition("0::")[2].strip()
    path = mount_point / os.path.relpath(name or top, top)
    if ".." not in (*path.parts, *Path(name).parts) and ".." not in top and path.is_dir():
        return path
    # A cgroup namespace hides the cgroup's name, as in a pod that mounts the node's tree, so search for it.
    return next((Path(cgroup) for cgroup in walk(mount_point) if pid in _members(cgroup)), mount_point)


def named(name: str) -> Path:
    """The cgroup that `--cgroup-parent` names."""
    path = Path(name) if Path(name).is_relative_to(root()) else root() / name.lstrip("/")
    if not (path / "cgroup.procs").exists():
        raise InputError(f"--cgroup-parent {name}: there is no cgroup {path}; create it, or name one that exists")
    return path


def id_of(cgroup: Path) -> int:
    return cgroup.stat().st_ino


def pids(cgroup: Path) -> list[int]:
    """The pids of the processes in a cgroup and below it."""
    return [pid for below in walk(cgroup) for pid in _members(below)]


def _members(cgroup: str) -> list[int]:
    try:
        return [int(pid) for pid in Path(cgroup, "cgroup.procs").read_bytes().split()]
    except OSError:
        return []


def is_populated(cgroup: Path) -> bool:
    try:
        return b"populated 1" in (cgroup / "cgroup.events").read_bytes()
    except OSError:
        return False


def freeze(cgroup: Path) -> None:
    """Freezes a cgroup and all below it. Each process stops before it runs another instruction of its own."""
    _switch_on(cgroup / "cgroup.freeze")


def is_frozen(cgroup: Path) -> bool:
    try:
        return (cgroup / "cgroup.freeze").read_bytes().startswith(b"1")
    except OSError:
        return False


def kill(cgroup: Path) -> None:
    """Kills every process in a cgroup and below it, frozen or not. None can escape by forking."""
    _switch_on(cgroup / "cgroup.kill")


def _switch_on(control: Path) -> None:
    try:
        control.write_bytes(b"1")
    except OSError as error:
        raise ObserverError(f"cannot write {control}: {error.strerror}; mount the cgroup tree writable") from None


def walk(top: Path) -> Iterator[str]:
    """Yields the cgroups breadth first, so that each comes before any inside it."""
    pending = deque([str(top)])
    while pending:
        yield (cgroup := pending.popleft())
        with suppress(OSError):
            if os.stat(cgroup).st_nlink > 2:  # A folder has more than two links only if it has subfolders.
                with os.scandir(cgroup) as entries:
                    pending.extend(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))


def all_ids(top: Path) -> set[int]:
    ids = set()
    for cgroup in walk(top):
        with suppress(OSError):
            ids.add(os.stat(cgroup).st_ino)
    return ids


def of_container(container_id: str, top: Path) -> Path | None:
    for cgroup in walk(top):
        name = os.path.basename(cgroup)
        if name.removesuffix(".scope").endswith(container_id) and "conmon" not in name:
            return Path(cgroup)
    return None


@contextmanager
def temporary(parent: Path | None) -> Iterator[Path]:
    """Makes a cgroup for the block. Processes that outlive it move to the observer's, where they would have been.

    They are killed only if the cgroup is frozen, since the move would wake them with nobody watching.
    """
    cgroup = (parent or own()) / f"observer-{secrets.token_hex(6)}"
    try:
        cgroup.mkdir()
    except OSError as error:
        raise ObserverError(
            f"cannot create a cgroup in {cgroup.parent}: {error.strerror}; run as root, with the tree mounted writable"
        ) from None
    try:
        yield cgroup
    finally:
        _remove(cgroup)


def _remove(cgroup: Path) -> None:
    if is_frozen(cgroup):
        kill(cgroup)
    for _ in range(100):  # its processes may be forking, or dying
        for pid in pids(cgroup):
            with suppress(OSError):
                (own() / "cgroup.procs").write_text(str(pid))
        with suppress(OSError):
            for below in reversed(list(walk(cgroup))):
                os.rmdir(below)
            return
        time.sleep(0.01)
