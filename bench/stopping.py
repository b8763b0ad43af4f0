"""How long a sandbox runs on after a violation, under `--on-violation`. The sandbox itself keeps the time."""

import os
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench.figures import estimate, row
from tests.support import cgroups
from tests.support.engine import Engine
from tests.support.machine import wait_until
from tests.support.scenario import CgroupSandbox, Daemon, Observer, Sandbox

_POLICY = "files: {protected: [/etc/group]}"
# This script waits until the observer is at rest, and then violates the policy. From then on it keeps storing the time
# since the violation. It stores that in shared memory, which makes no events.
_CHEAT = """
import mmap, random, struct, sys, time
with open(sys.argv[1], "r+b") as file:
    clock = mmap.mmap(file.fileno(), 8)
time.sleep(1 + random.random())
began = time.monotonic()
open("/etc/group").close()
while True:
    clock[:] = struct.pack("d", time.monotonic() - began)
    time.sleep(0.0002)
"""


def measure(folder: Path, rounds: int) -> Iterator[str]:
    for action in ("pause", "kill"):
        flags = ["--on-violation", action]
        in_cgroup = [_in_cgroup(folder, flags) for _ in range(min(rounds, 20))]
        yield row(f"`{action}`, with no container", estimate(in_cgroup), "{:.0f} ms")
        yield row(f"`{action}`, by Docker", estimate(_in_containers(folder, flags, min(rounds, 20))), "{:.0f} ms")


def _in_cgroup(folder: Path, flags: list[str]) -> float:
    with ExitStack() as exits:
        observer = Observer(exits, exits.enter_context(cgroups.scratch()), _POLICY, folder, folder)
        delay = _ran_on(CgroupSandbox(observer, folder, flags), folder, sys.executable)
        _quietly_end(observer)
    return delay


def _in_containers(folder: Path, flags: list[str], rounds: int) -> list[float]:
    with ExitStack() as exits:
        daemon = Daemon(exits, exits.enter_context(Engine().shared()), folder, _POLICY, flags=flags)
        delays = []
        for _ in range(rounds):
            box = daemon.start(docker=[f"--volume={folder}:{folder}"])
            delays.append(_ran_on(box, folder, "python3"))
            box.finish()
        _quietly_end(daemon)
    return delays


def _ran_on(box: Sandbox, folder: Path, python: str) -> float:
    """How many milliseconds the sandbox ran on after its violation."""
    told = box.observer.log.count("at its first violation")
    with tempfile.NamedTemporaryFile(dir=folder) as clock:
        clock.truncate(8)
        box.spawn(python, "-c", _CHEAT, clock.name)
        wait_until(lambda: box.observer.log.count("at its first violation") > told, "the stop")
        [seconds] = struct.unpack("d", os.pread(clock.fileno(), 8, 0))
    return float(seconds * 1e3)


def _quietly_end(observer: Observer) -> None:
    observer.process.terminate()
    observer.process.wait()
    (observer.folder / "log").write_text("")  # The log is printed on exit, which only helps after a failure.
