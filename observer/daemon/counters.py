"""Turns what the kernel only counts (losses, bytes on sockets, system calls) into events."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from observer.capture.decoding.syscalls import unreported
from observer.capture.gaps import gap
from observer.capture.probes import TRACEPOINTS_OF_CURRENT_TASK, Probes, boot_time
from observer.capture.records import KernelSandbox
from observer.daemon.table import SandboxEntry
from observer.v1.events_pb2 import Event, Gap, Traffic


class SkippedProbe(NamedTuple):
    tracepoint: str
    spares_idle_since: int | None
    """If set, the skip cannot concern a sandbox in which nothing has run since this time on the boot clock."""

    def gap(self) -> Event:
        detail = f"The kernel skipped the probe on {self.tracepoint} because it was already running on that CPU."
        return gap(Gap.REASON_MISSING_PROBE, detail)


class KernelCounters:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._misses_read_at, self._misses = boot_time(), probes.misses()
        self._traffic_overflows = 0

    def poll(self, entries: Iterable[SandboxEntry]) -> dict[SandboxEntry, list[Event]]:
        """For each sandbox, what is new in the counters that all sandboxes share."""
        traffic, user_probes = self._traffic(), self._probes.user_probes
        shared = self._shared_gaps() + user_probes.check()
        news = {}
        for entry in entries:
            gaps = [Event(gap=each.gap) for each in shared] + user_probes.deaths(entry)
            if events := traffic.get(entry.cgroup_id, []) + gaps:
                news[entry] = events
        return news

    def skipped_probes(self) -> list[SkippedProbe]:
        """The probes that were skipped since the last call. The kernel does not say whose event each skip was."""
        since, before = self._misses_read_at, self._misses
        self._misses_read_at, self._misses = boot_time(), self._probes.misses()
        return [
            SkippedProbe(tracepoint, since if tracepoint in TRACEPOINTS_OF_CURRENT_TASK else None)
            for tracepoint, count in self._misses.items()
            if count > before[tracepoint]
        ]

    def losses(self, entry: SandboxEntry, state: KernelSandbox | None) -> list[Event]:
        """A gap for the records that the sandbox has lost since the last call."""
        if not state or state.lost <= entry.lost:
            return []
        lost, entry.lost = state.lost - entry.lost, state.lost
        detail = "The sandbox made events faster than they could be recorded, or the kernel had no room for a new task."
        return [gap(Gap.REASON_LOST_EVENTS, detail, lost_events=lost)]

    def of_survivors(self) -> dict[int, list[Event]]:
        """By cgroup id, the system calls of the processes that are still running, which report them only at exit."""
        events = defaultdict(list)
        for who in self._probes.live_processes():
            with suppress(OSError):
                state = self._probes.main_thread(who.pid) if who.pid else None
                if state and (state[0].sandbox, state[0].process) == (who.sandbox, who.process):
                    for event in unreported(state[1]):
                        event.process, event.pid, event.step = who.process, who.pid, who.step
                        events[who.sandbox].append(event)
        return events

    def _traffic(self) -> dict[int, list[Event]]:
        events = defaultdict(list)
        for key, total in self._probes.take_traffic():
            who = total.first_user
            traffic = Traffic(socket=key.socket, sent_bytes=total.sent, received_bytes=total.received)
            events[key.sandbox].append(Event(process=who.process, pid=who.pid, step=who.step, traffic=traffic))
        return events

    def _shared_gaps(self) -> list[Event]:
        """Gaps for every sandbox, since the kernel cannot say whose these losses were."""
        gaps = []
        if (overflows := self._probes.overflows().traffic) > self._traffic_overflows:
            self._traffic_overflows = overflows
            detail = "Too many sockets were in use at once for all their bytes to be counted."
            gaps.append(gap(Gap.REASON_TABLE_FULL, detail, Gap.EVIDENCE_ACTIVITY))
        return gaps
