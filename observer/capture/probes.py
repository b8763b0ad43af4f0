"""Loads the probes, and reads and controls their maps."""

import errno
import os
import platform
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from ctypes import sizeof
from dataclasses import dataclass
from typing import Self

from observer.capture import libbpf, prerequisites
from observer.capture.calls import call_specs
from observer.capture.records import (
    WATCHED_BYTES,
    Command,
    Identity,
    KernelSandbox,
    Overflows,
    Settings,
    Tally,
    Traffic,
    TrafficKey,
)
from observer.capture.ring import Ring
from observer.capture.user_probes import Source, UserProbes
from observer.errors import ObserverError
from observer.linux.calls import pidfd_open

RING_BYTES = 16 << 20
OUTPUT_BYTES = 256 << 10

# These are attached in order. A task must not be tagged as observed before all the other probes are in place.
_PROGRAMS = {
    "on_exit": "sched_process_exit",
    "on_fork": "sched_process_fork",
    "on_signal": "signal_generate",
    "on_oom_kill": "mark_victim",
    "on_cgroup_move": "cgroup_attach_task",
    "on_tcp_state": "inet_sock_set_state",
    "on_ring_completion": "io_uring_complete",
    "on_ring_request": "io_uring_submit_req",
    "on_ring_entry": "io_uring_submit_sqe",
    "on_syscall_entry": "sys_enter",
    "on_syscall": "sys_exit",
    "on_exec": "sched_process_exec",
}
# A skip of these loses nothing essential: a connect's address and a call's result are recorded without them.
_DISPENSABLE = {"on_tcp_state", "on_syscall_entry"}
# These record only what the task that is running does. The others may report on any task.
TRACEPOINTS_OF_CURRENT_TASK = frozenset(
    _PROGRAMS[name] for name in ("on_syscall", "on_fork", "on_exec", "on_exit", "on_ring_request", "on_ring_entry")
)
_SHARED_WITH_USERS = ("processes", "sandboxes", "ring")
# For each table: the fewest entries, and how many for each core of a large host.
_TABLE_SIZES = {
    "sandboxes": (4096, 64),
    "processes": (65536, 2048),
    "seen": (32768, 2048),
    "traffic": (32768, 1024),
    "attempts": (8192, 256),
}

_ID = struct.Struct("Q")


@dataclass(frozen=True)
class ProbeOptions:
    find_containers: bool = False
    only_container: str = ""
    parent_cgroup: int = 0
    syscalls: frozenset[str] = frozenset()
    capture_output: bool = False
    watched_paths: tuple[bytes, ...] = ()
    ring_bytes: int = RING_BYTES
    cores: int = 1
    """The host's cores. The tables that all sandboxes share grow with this."""
    user_probes: tuple[Source, ...] = ()


def boot_time() -> int:
    """The probes' clock."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _wanted_programs(options: ProbeOptions) -> list[str]:
    types = prerequisites.KERNEL_TYPES.read_bytes()
    return [
        program
        for program, tracepoint in _PROGRAMS.items()
        if (program != "on_syscall_entry" or options.syscalls)
        and (not tracepoint.startswith("io_uring") or f"btf_trace_{tracepoint}\0".encode() in types)
    ]


def _refusal(error: OSError) -> ObserverError:
    if error.errno == errno.EPERM:
        remedy = "check that no lockdown, seccomp profile or user namespace forbids bpf() here"
    else:
        remedy = "they need Linux 6.1 or later with CONFIG_FTRACE_SYSCALLS; OBSERVER_LOG=debug shows the loader's log"
    refusal = ObserverError(f"cannot load the probes: Linux {platform.release()} says {error.strerror!r}; {remedy}")
    refusal.add_note(libbpf.warnings())
    return refusal


class Probes:
    """The loaded probes, which stay attached until close(). They know a sandbox by its cgroup's id."""

    def __init__(self, options: ProbeOptions) -> None:
        prerequisites.require()
        try:
            with ExitStack() as undo:
                self._object = libbpf.Object(prerequisites.PROBES)
                undo.callback(self._object.close)
                self._load(options)
                undo.callback(self.ring.close)
                self.user_probes = UserProbes(options.user_probes)
                undo.callback(self.user_probes.close)
                shared = {name: self._object.map(name).fd for name in _SHARED_WITH_USERS}
                self.user_probes.compile(shared, options.ring_bytes)
                for program in self._programs.values():
                    self._object.attach(program)
                # A hook runs its programs in the order of attachment, so users' probes find a step tagged at its first
                # exec.
                self.user_probes.attach()
                self._undo = undo.pop_all()
        except OSError as error:
            raise _refusal(error) from None
        self.attached_at = boot_time()

    def _load(self, options: ProbeOptions) -> None:
        self._programs = {name: self._object.program(name) for name in _wanted_programs(options)}
        for name in _PROGRAMS.keys() - self._programs:
            self._object.program(name).leave_out()
        settings = Settings(
            parent_cgroup=options.parent_cgroup,
            ring_bytes=options.ring_bytes,
            output_bytes=OUTPUT_BYTES if options.capture_output else 0,
            find_containers=options.find_containers,
            only_container=options.only_container.encode(),
            calls=call_specs(options.syscalls),
        )
        self._object.map(".rodata.settings").preset(bytes(settings))
        self._object.map("ring").resize(options.ring_bytes)
        for name, (least, per_core) in _TABLE_SIZES.items():
            self._object.map(name).resize(max(least, per_core * options.cores))
        self._object.map("watched").resize(len(options.watched_paths) + 1)
        self._object.load()
        self._control = self._object.program("control")
        self._sandboxes, self._threads = self._object.map("sandboxes"), self._object.map("threads")
        self._traffic, self._overflows = self._object.map("traffic"), self._object.map(".data.overflows")
        for path in options.watched_paths:
            key = struct.pack(f"I{WATCHED_BYTES}s", 8 * min(len(path), WATCHED_BYTES - 1), path)
            self._object.map("watched").put(key, b"\1")
        self.command(Command.HELLO, 0)
        self.ring = Ring(self._object.map("ring").fd, options.ring_bytes)

    def command(self, command: Command, sandbox: int, value: int = 0) -> None:
        self._control.run(command, sandbox, value)

    def sandbox_ids(self) -> list[int]:
        return [_ID.unpack(key)[0] for key in self._sandboxes]

    def sandbox(self, sandbox: int) -> KernelSandbox | None:
        value = self._sandboxes.get(_ID.pack(sandbox))
        return KernelSandbox.from_buffer_copy(value) if value else None

    def adopt(self, sandbox: int, cgroups_inside: Iterable[int]) -> None:
        """Starts observing a sandbox that is older than the probes. Each of its tasks is tagged when it next acts."""
        for cgroup in (sandbox, *cgroups_inside):
            self.command(Command.NOTE_LATE, cgroup)
        self.command(Command.ADOPT, sandbox, boot_time())

    def live_processes(self) -> Iterator[Identity]:
        processes = self._object.map("processes")
        return (Identity.from_buffer_copy(value) for key in list(processes) if (value := processes.get(key)))

    def forget(self, sandbox: int) -> None:
        self.command(Command.MUTE, sandbox)
        self._sandboxes.pop(_ID.pack(sandbox))

    def main_thread(self, pid: int) -> tuple[Identity, Tally] | None:
        """A process's identity, and its main thread's counts.

        None if it is not observed. Raises OSError if it is gone.
        """
        pidfd = pidfd_open(pid)
        value = self._threads.get(struct.pack("i", pidfd))
        os.close(pidfd)
        return (Identity.from_buffer_copy(value, sizeof(Tally)), Tally.from_buffer_copy(value)) if value else None

    def take_traffic(self) -> Iterator[tuple[TrafficKey, Traffic]]:
        for key in list(self._traffic):
            if value := self._traffic.pop(key):
                yield TrafficKey.from_buffer_copy(key), Traffic.from_buffer_copy(value)

    def overflows(self) -> Overflows:
        return Overflows.from_buffer_copy(self._overflows.get(bytes(4)) or b"")

    def misses(self) -> dict[str, int]:
        """By tracepoint, how often the kernel has skipped a program that the recording needs."""
        needed = (name for name in self._programs if name not in _DISPENSABLE)
        return {_PROGRAMS[name]: libbpf.misses(self._programs[name].fd) for name in needed}

    def close(self) -> None:
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
