"""Moves records from the ring to each sandbox's queue. Nothing here may wait on a sandbox, an engine or a disk."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import structlog

from observer.capture.probes import Probes
from observer.capture.records import Command, Rank

log = structlog.get_logger()

QUEUE_BYTES = 96 << 20  # for all sandboxes together
_POLL_SECONDS = 0.025
_IDLE_POLL_SECONDS = 0.05


class Queue(Protocol):
    @property
    def backlog(self) -> int:
        """Bytes delivered and not yet recorded."""

    def deliver(self, records: bytes) -> None: ...


class Pump:
    def __init__(self, probes: Probes, queue_for: Callable[[int, bytes], Queue | None]) -> None:
        """`queue_for` gets a sandbox's id and the records in hand. It returns None to have them discarded."""
        self._probes = probes
        self._queue_for = queue_for
        self._lock = threading.RLock()
        self._behind: dict[int, Queue] = {}
        self._shed: dict[int, int] = {}
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="pump", daemon=True)

    def start(self, early: list[tuple[int, bytes]]) -> None:
        with self._lock:
            self._deliver(early)
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._thread.join()

    @contextmanager
    def flushed(self) -> Iterator[None]:
        """Inside, all that happened before has been delivered, and nothing more is."""
        with self._lock:
            self._drain()
            yield

    def _run(self) -> None:
        while not self._stopped:
            with self._lock:
                busy = self._drain()
            self._probes.ring.wait(_POLL_SECONDS if busy else _IDLE_POLL_SECONDS)

    def _drain(self) -> bool:
        ring = self._probes.ring
        end = ring.produced
        busy = ring.consumed < end
        while ring.consumed < end:
            batch = ring.drain()
            self._deliver(batch)
            if not batch:
                time.sleep(0)  # a probe is still writing the next record
        self._share_memory()
        return busy

    def _deliver(self, batch: list[tuple[int, bytes]]) -> None:
        for sandbox, records in batch:
            self._probes.command(Command.CREDIT, sandbox, len(records))
            try:
                queue = self._queue_for(sandbox, records)
            except Exception:  # such as no thread to be had
                log.exception("a sandbox's records were dropped")
                self._probes.command(Command.LOSE, sandbox)
                continue
            if queue:
                queue.deliver(records)
                self._behind[sandbox] = queue

    def _share_memory(self) -> None:
        """The kernel's rule for the ring, applied to the queues: whoever holds too much sheds, in the kernel."""
        free = max(0, QUEUE_BYTES - sum(queue.backlog for queue in self._behind.values()))
        for sandbox, queue in list(self._behind.items()):
            backlog = queue.backlog
            shed = max((rank for rank in Rank if backlog > rank * free), default=0)
            if shed != self._shed.pop(sandbox, 0):
                self._probes.command(Command.SHED, sandbox, shed)
            if backlog:
                self._shed[sandbox] = shed
            else:
                del self._behind[sandbox]
