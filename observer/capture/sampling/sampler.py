"""Takes a sandbox's samples, and reports only what changed."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from observer.capture.processes import LiveProcess
from observer.capture.sampling import procfs
from observer.capture.sampling.cgroup import Cgroup
from observer.capture.sampling.descriptors import MOST_EXAMINED, read_table
from observer.capture.sampling.ports import Ports
from observer.capture.sampling.waits import read_wait
from observer.v1 import events_pb2 as pb

# A round's work, counted in descriptors (about 20 µs each). What is left over goes first in the next round.
ROUND_BUDGET = 8192
_PROCESS_COST = 24
# An init such as tini wakes every second to do nothing. Its CPU time is not reported until it adds up.
_TICKING_CALL = "rt_sigtimedwait"
_NEGLIGIBLE_CPU_NS = 5_000_000

_STATES = {
    psutil.STATUS_RUNNING: pb.ProcessSample.STATE_RUNNING,
    psutil.STATUS_STOPPED: pb.ProcessSample.STATE_STOPPED,
    psutil.STATUS_TRACING_STOP: pb.ProcessSample.STATE_STOPPED,
}


@dataclass(slots=True)
class _Seen:
    """What was last found of one process."""

    round: int = 0
    cpu_ns: int = 0
    zombie: bool = False
    slack_ns: int = 0  # how much more CPU time leaves it unchanged
    memory_bytes: int = 0
    read_bytes: int = 0
    written_bytes: int = 0
    descriptors: pb.Descriptors | None = None


class Sampler:
    """Samples one sandbox, whose cgroup v2 folder is `cgroup`.

    A process whose CPU clock stands still has not run, so nothing about it is read again. An idle round
    therefore costs one system call a process and one cgroup file.
    """

    def __init__(self, cgroup: Path | None) -> None:
        self._cgroup = Cgroup(cgroup)
        self._ports = Ports()
        self._seen: dict[int, _Seen] = {}
        self._round = 0
        self._summed_cpu_ns = 0
        self._cgroup_cpu_ns: int | None = None
        self._idle_since = 0  # when the cgroup's CPU time was first seen to have that value
        self._memory_limit = 0
        self._totals = pb.Sample()

    def sample(self, processes: Iterable[LiveProcess]) -> list[pb.Event]:
        """One round, ending in a `sample`. Sets `gone` on each exited process that has left /proc."""
        processes = list(processes)
        self._round += 1
        self._ports.next_round()
        self._seen = {process.number: self._seen.get(process.number) or _Seen() for process in processes}
        events = list(self._changes(processes))
        self._update_totals(changed=bool(events) or self._round == 1, alive=[p for p in processes if not p.exited])
        return [*events, pb.Event(sample=self._totals)]

    def memory_limit(self) -> int:
        """The sandbox's limit in bytes, as last known if its cgroup has been removed. 0: none, or unknown."""
        if (limit := self._cgroup.memory_limit()) is not None:
            self._memory_limit = limit
        return self._memory_limit

    def is_idle_since(self, moment: int) -> bool:
        """Whether the cgroup is known to have used no CPU time at all since `moment`, which is on the boot clock."""
        return self._read_cgroup_cpu_ns() is not None and self._idle_since <= moment

    def _read_cgroup_cpu_ns(self) -> int | None:
        if (cpu_ns := self._cgroup.cpu_ns()) != self._cgroup_cpu_ns:
            self._cgroup_cpu_ns, self._idle_since = cpu_ns, time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        return cpu_ns

    def _changes(self, processes: list[LiveProcess]) -> Iterator[pb.Event]:
        budget = ROUND_BUDGET
        for process in sorted(processes, key=lambda process: self._seen[process.number].round):
            seen = self._seen[process.number]
            cpu_ns = procfs.cpu_ns(process.pid) if process.pid else None
            if cpu_ns is None:
                yield from _vanished(process, seen)
            elif budget > 0 and (
                not seen.round or cpu_ns > seen.cpu_ns + seen.slack_ns or process.exited != seen.zombie
            ):
                try:
                    yield from self._examine(process, seen, cpu_ns)
                except (ProcessLookupError, FileNotFoundError, psutil.NoSuchProcess):
                    yield from _vanished(process, seen)
                except (OSError, psutil.Error):  # Without access, the cgroup's totals still give the CPU time.
                    seen.round = self._round
                budget -= _PROCESS_COST + (min(seen.descriptors.count, MOST_EXAMINED) if seen.descriptors else 0)

    def _examine(self, process: LiveProcess, seen: _Seen, cpu_ns: int) -> list[pb.Event]:
        with procfs.pinned(process.pid, process.start_ns) as folder:
            if process.exited:
                state, table = pb.ProcessSample(state=pb.ProcessSample.STATE_ZOMBIE), None
            else:
                state = _read_state(process.pid, folder, seen)
                table = read_table(folder, self._ports)
                if folder.read("statm").startswith(b"0 "):  # it is dying, and the kernel is closing its descriptors
                    table = seen.descriptors
                if not self._cgroup.located:
                    self._cgroup.locate(folder.read("cgroup"))
                    self.memory_limit()
                folder.confirm(process.start_ns)  # psutil went by pid, which is safe only while the process lasts
        state.cpu_ns = cpu_ns
        events = [_event(process, process_sample=state)]
        if table is not None and table != seen.descriptors:
            events.append(_event(process, descriptors=table))
        self._summed_cpu_ns += max(0, cpu_ns - seen.cpu_ns)
        seen.round, seen.cpu_ns, seen.zombie, seen.descriptors = self._round, cpu_ns, process.exited, table
        seen.memory_bytes = state.memory_bytes
        seen.slack_ns = _NEGLIGIBLE_CPU_NS if state.blocked_in == _TICKING_CALL else 0
        return events

    def _update_totals(self, changed: bool, alive: list[LiveProcess]) -> None:
        totals = self._totals
        cpu_ns = max(totals.cpu_ns, self._read_cgroup_cpu_ns() or self._summed_cpu_ns)
        if not changed and cpu_ns < totals.cpu_ns + _NEGLIGIBLE_CPU_NS and len(alive) == totals.processes:
            return
        seen = [self._seen[process.number] for process in alive]
        memory = self._cgroup.memory_bytes()
        # A process's I/O includes that of the children it has reaped.
        read, written = self._cgroup.io_bytes() or (sum(s.read_bytes for s in seen), sum(s.written_bytes for s in seen))
        self._totals = pb.Sample(
            cpu_ns=cpu_ns,
            throttled_ns=self._cgroup.throttled_ns() or totals.throttled_ns,
            memory_bytes=sum(s.memory_bytes for s in seen) if memory is None else memory,
            read_bytes=max(totals.read_bytes, read),
            written_bytes=max(totals.written_bytes, written),
            processes=len(alive),
        )


def _read_state(pid: int, folder: procfs.ProcFolder, seen: _Seen) -> pb.ProcessSample:
    process = psutil.Process(pid)
    with process.oneshot():
        state = pb.ProcessSample(
            state=_STATES.get(process.status(), pb.ProcessSample.STATE_SLEEPING),
            memory_bytes=process.memory_info().rss,
            threads=process.num_threads(),
        )
        with suppress(AttributeError, psutil.AccessDenied):  # a kernel without I/O accounting lacks the method
            io = process.io_counters()
            seen.read_bytes, seen.written_bytes = io.read_bytes, io.write_bytes
            state.written_bytes = io.write_chars
    if state.state == pb.ProcessSample.STATE_SLEEPING:
        state.blocked_in, awaited = read_wait(folder, state.threads)
        state.waits_for.extend(awaited)
    return state


def _vanished(process: LiveProcess, seen: _Seen) -> Iterator[pb.Event]:
    """Handles a process that has left /proc. If its `exit` is still on the way, nothing happens yet."""
    if process.exited:
        process.gone = True
        if seen.zombie:
            seen.zombie = False
            yield _event(process, process_sample=pb.ProcessSample(state=pb.ProcessSample.STATE_GONE))


def _event(
    process: LiveProcess, process_sample: pb.ProcessSample | None = None, descriptors: pb.Descriptors | None = None
) -> pb.Event:
    return pb.Event(
        process=process.number,
        pid=process.pid,
        step=process.step,
        process_sample=process_sample,
        descriptors=descriptors,
    )
