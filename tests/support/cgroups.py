"""The tests' own cgroups. Names are relative to the root of the v2 tree, as --cgroup-parent takes them."""

import errno
import os
import signal
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.machine import wait_until

MOUNTS = Path("/sys/fs/cgroup")
PURE_V2 = (MOUNTS / "cgroup.controllers").exists()
V2_ROOT = MOUNTS if PURE_V2 else MOUNTS / "unified"


def cgroups_of(pid):
    """A process's folder in each hierarchy, the v2 one last."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    return [
        (MOUNTS / controllers.removeprefix("name=") if controllers else V2_ROOT) / path.lstrip("/")
        for _, controllers, path in sorted(lines, key=lambda line: not line[1])
    ]


def entering(folder):
    """A command prefix that moves into a cgroup."""
    return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', folder / "cgroup.procs"]


def remove(folder):
    """Removes a cgroup that the tests made, with the cgroups and processes in it."""

    def removed():
        try:
            for child in sorted(folder.glob("**/"), reverse=True):
                for pid in filter(None, map(int, (child / "cgroup.procs").read_text().split())):
                    os.kill(pid, signal.SIGKILL)
                child.rmdir()
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT, errno.ENODEV, errno.ESRCH):
                raise
        return not folder.exists()

    wait_until(removed, f"{folder} to empty")


@contextmanager
def scratch():
    """A new cgroup for one test."""
    name = f"observer-test-{uuid.uuid4().hex[:10]}"
    (V2_ROOT / name).mkdir()
    try:
        yield name
    finally:
        remove(V2_ROOT / name)
