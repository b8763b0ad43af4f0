"""Bounds the records that wait in user space, by the rule that the probes apply to the ring."""

from collections.abc import Iterable, Mapping

from observer.capture.probes import Probes
from observer.capture.records import Command, Rank


class Backpressure:
    """Has the kernel drop, and count, the records of a sandbox that holds too much of a queue.

    Each worker has a queue of its own, so a stalled worker does not affect the sandboxes of the others.
    """

    def __init__(self, probes: Probes, queue_bytes: int) -> None:
        self._probes = probes
        self._queue_bytes = queue_bytes
        self._shedding: dict[int, int] = {}  # By cgroup id, the highest rank of record that is being dropped.

    def apply(self, queues: Iterable[Mapping[int, int]]) -> None:
        """Updates what the kernel drops. Each queue maps cgroup ids to the bytes that wait in it."""
        shedding = {}
        for backlogs in queues:
            free = max(0, self._queue_bytes - sum(backlogs.values()))
            for cgroup_id, backlog in backlogs.items():
                if backlog > Rank.MINOR * free:
                    shedding[cgroup_id] = int(Rank.MAJOR if backlog > Rank.MAJOR * free else Rank.MINOR)
        if shedding != self._shedding:
            for cgroup_id in shedding.keys() | self._shedding.keys():
                self._probes.command(Command.SHED, cgroup_id, shedding.get(cgroup_id, 0))
            self._shedding = shedding
