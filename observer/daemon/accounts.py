"""Turns what the kernel only counts (losses, and bytes on sockets) into events."""

from collections import defaultdict
from collections.abc import Mapping

from observer.capture.gaps import gap
from observer.capture.probes import Probes
from observer.daemon.recorder import Recorder
from observer.v1.events_pb2 import Event, Gap, Traffic


class Accounts:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._misses = probes.misses()
        self._traffic_overflows = 0

    def settle(self, recorders: Mapping[int, Recorder]) -> None:
        """Gives each recorder all that is new for its sandbox."""
        traffic = self._traffic()
        shared = self._shared_gaps() + self._probes.user_probes.check()
        for sandbox, recorder in recorders.items():
            events = traffic[sandbox] + [Event(gap=event.gap) for event in shared]
            events += self._probes.user_probes.deaths(recorder)
            state = self._probes.sandbox(sandbox)
            if state and state.lost > recorder.lost:
                lost, recorder.lost = state.lost - recorder.lost, state.lost
                detail = "The sandbox made events faster than they could be recorded."
                events.append(gap(Gap.REASON_LOST_EVENTS, detail, lost_events=lost))
            if events:
                recorder.add(events)

    def _traffic(self) -> defaultdict[int, list[Event]]:
        events = defaultdict(list)
        for key, total in self._probes.take_traffic():
            who = total.first_user
            traffic = Traffic(socket=key.socket, sent_bytes=total.sent, received_bytes=total.received)
            events[key.sandbox].append(Event(process=who.process, pid=who.pid, step=who.step, traffic=traffic))
        return events

    def _shared_gaps(self) -> list[Event]:
        """The kernel cannot say whose these losses were, so they are everyone's."""
        gaps = []
        if (misses := self._probes.misses()) > self._misses:
            self._misses = misses
            detail = "The kernel skipped a probe because it was already running on that CPU."
            gaps.append(gap(Gap.REASON_MISSING_PROBE, detail))
        if (overflows := self._probes.overflows().traffic) > self._traffic_overflows:
            self._traffic_overflows = overflows
            detail = "Too many sockets were in use at once for all their bytes to be counted."
            gaps.append(gap(Gap.REASON_TABLE_FULL, detail, Gap.EVIDENCE_ACTIVITY))
        return gaps
