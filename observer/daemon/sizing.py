"""How many workers to start, and how much to buffer, on this host."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass

import psutil

from observer.errors import ObserverError
from observer.sandboxes import cgroups

_MIB = 1 << 20
_CORES_PER_WORKER = 4
_MOST_WORKERS = 32
_MEMORY_PER_WORKER = 256 * _MIB  # What a worker needs with its queue, when memory is short.
# For each sandbox, the supervisor holds its root and a stream's place in its recording. A worker holds its root, its
# folder and its recording. The reserves are for the probes, gRPC, the engine, and files that are open for a moment.
_FDS_PER_SANDBOX, _WORKER_FDS_PER_SANDBOX = 2, 3
_RESERVED_FDS, _WORKER_RESERVED_FDS = 96, 24


@dataclass(frozen=True)
class Sizes:
    cores: int
    workers: int
    """With 0, the daemon's own process does the work."""
    ring_bytes: int
    queue_bytes: int
    """The most bytes of records that may wait for one worker."""
    most_sandboxes: int
    """How many sandboxes can be observed at once. The limit on open files decides that."""
    stall_seconds: int = 60
    """A worker that is silent for this long is replaced."""


def sizes_for_host(workers: int | None) -> Sizes:
    """`workers` is the user's choice, if any."""
    return sizes_for(
        len(os.sched_getaffinity(0)), _memory_bytes(), resource.getrlimit(resource.RLIMIT_NOFILE)[0], workers
    )


def sizes_for(cores: int, memory_bytes: int, open_files: int, workers: int | None) -> Sizes:
    if workers is None:
        by_cores = min(cores, max(2, cores // _CORES_PER_WORKER), _MOST_WORKERS)
        workers = max(1, min(by_cores, memory_bytes // _MEMORY_PER_WORKER - 1))
    ring_bytes = _clamped(min(2 * _MIB * cores, memory_bytes // 32), 16 * _MIB, 256 * _MIB)
    queue_bytes = _clamped(memory_bytes // 16 // max(1, workers), 32 * _MIB, 2048 * _MIB)
    free = open_files - _RESERVED_FDS - workers
    if workers:
        per_worker = (open_files - _WORKER_RESERVED_FDS) // _WORKER_FDS_PER_SANDBOX
        most_sandboxes = min(free // _FDS_PER_SANDBOX, workers * per_worker)
    else:
        most_sandboxes = free // (_FDS_PER_SANDBOX + _WORKER_FDS_PER_SANDBOX)
    if most_sandboxes < 1:
        raise ObserverError(f"the limit of {open_files} open files is too low to observe; raise it with ulimit -n 4096")
    return Sizes(cores, workers, 1 << ring_bytes.bit_length() - 1, queue_bytes, most_sandboxes)


def _clamped(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def _memory_bytes() -> int:
    """The host's memory, or the limit of the observer's own cgroup if that is less."""
    limits = [psutil.virtual_memory().total]
    own = cgroups.own()
    for cgroup in (own, *(parent for parent in own.parents if parent.is_relative_to(cgroups.root()))):
        with suppress(OSError, ValueError):
            limits.append(int((cgroup / "memory.max").read_text()))
    return min(limits)
