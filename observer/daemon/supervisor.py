"""The one thread that drains the ring and owns the table of sandboxes.

It hands each sandbox's records to a worker, in order, with marks between them. It must never wait for a sandbox, an
engine, a disk or a worker. Other threads send it requests.
"""

import os
import select
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import structlog

from observer.capture.gaps import gap
from observer.capture.probes import Probes, boot_time
from observer.daemon import requests
from observer.daemon.backpressure import Backpressure
from observer.daemon.lifecycle import Lifecycle
from observer.daemon.messages import GiveVerdict, PassBarrier
from observer.daemon.pool import WorkerPool
from observer.daemon.sizing import Sizes
from observer.errors import ObserverError
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunStore
from observer.store.folder import Descriptor
from observer.v1.events_pb2 import Gap

log = structlog.get_logger()

# Waking up costs more than a thousand records do, so the ring is left to fill unless someone is waiting for it.
_POLL_SECONDS = 0.2
_PROMPT_POLL_SECONDS = 0.025
_STOPPING_POLL_SECONDS = 0.01  # With --on-violation, a sandbox runs on for as long as its records wait.
_PROMPT_FOR_SECONDS = 0.25  # after an urgent record
_SHORTEST_ROUND_SECONDS = 0.002  # A sandbox can make urgent records without end.
_TICK_SECONDS = 1


class Supervisor:
    def __init__(self, probes: Probes, pool: WorkerPool, store: RunStore, sizes: Sizes, *, stops: bool = False) -> None:
        self._longest_poll_seconds = _STOPPING_POLL_SECONDS if stops else _POLL_SECONDS
        self._probes, self._pool, self._store = probes, pool, store
        self._lifecycle = Lifecycle(probes, pool, store, sizes.most_sandboxes, self.submit)
        self._backpressure = Backpressure(probes, sizes.queue_bytes)
        self._is_running = True
        self._drain_at = self._tick_at = self._prompt_until = 0.0
        self._requests: SimpleQueue[requests.Request] = SimpleQueue()
        self._requests_lock = threading.Lock()
        self._wakeup = Descriptor(os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK))
        self._thread = threading.Thread(target=self._run, name="supervisor", daemon=True)

    def start(
        self,
        early_records: Iterable[tuple[int, bytes]],
        identify: Callable[[str], Sandbox | None],
        sockets: tuple[Path, ...],
    ) -> None:
        """Starts the thread.

        `early_records` were drained during the canary. `Lifecycle` describes the other arguments.
        """
        self._lifecycle.identify, self._lifecycle.sockets = identify, sockets
        self._pool.poller.register(self._wakeup.fd, select.EPOLLIN)
        # Edge-triggered, so that only an urgent record ends a wait, and the rest gather into batches.
        self._pool.poller.register(self._probes.ring.fd, select.EPOLLIN | select.EPOLLET)
        self._lifecycle.route(early_records)
        self._thread.start()

    def submit(self, request: requests.Request) -> Future[Any]:
        """Queues a request, and returns its future answer. Any thread may call this."""
        with self._requests_lock:
            if self._is_running:
                self._is_running = not isinstance(request, requests.Shutdown)
                self._requests.put(request)
                os.eventfd_write(self._wakeup.fd, 1)
            else:
                request.answer.set_exception(ObserverError("the observer has stopped; ask again once it is back"))
        return request.answer

    @property
    def has_unidentified_containers(self) -> bool:
        return self._lifecycle.has_unidentified_containers

    def shut_down(self) -> None:
        if self._thread.is_alive():
            self.submit(requests.Shutdown())
            self._thread.join()

    def _run(self) -> None:
        while self._is_running or not self._requests.empty():
            try:
                self._take_round()
            except Exception:
                log.exception("the supervisor failed in one round, so no live run can pass")
                self._lifecycle.add_gap_to_all(
                    gap(Gap.REASON_OBSERVER_FAULT, "The observer failed; its log has the cause.")
                )
                time.sleep(_POLL_SECONDS)

    def _take_round(self) -> None:
        ready = dict(self._pool.poller.poll(max(0.0, self._drain_at - time.monotonic())))
        now, is_followed = time.monotonic(), self._store.followers > 0
        if is_urgent := self._probes.ring.fd in ready:
            self._prompt_until = now + _PROMPT_FOR_SECONDS
        if self._wakeup.fd in ready:
            self._take_requests()
        for fd in ready:
            self._pool.attend(fd)
        if is_urgent or now >= self._drain_at:
            was_busy = self._lifecycle.drain_ring()
            is_prompt = now < self._prompt_until or is_followed
            prompt_seconds = _PROMPT_POLL_SECONDS if was_busy else 2 * _PROMPT_POLL_SECONDS
            self._drain_at = now + min(prompt_seconds if is_prompt else _POLL_SECONDS, self._longest_poll_seconds)
            if now >= self._tick_at:
                self._tick_at = now + _TICK_SECONDS
                self._lifecycle.tick()
            self._lifecycle.end_exited(only_active=True)
        self._pool.flush(report_at_once=is_followed)
        self._backpressure.apply(self._lifecycle.queues())
        if is_urgent:
            time.sleep(_SHORTEST_ROUND_SECONDS)

    def _take_requests(self) -> None:
        os.eventfd_read(self._wakeup.fd)
        while not self._requests.empty():
            request = self._requests.get()
            try:
                self._lifecycle.drain_ring()
                self._take(request)
            except Exception:
                request.answer.set_exception(ObserverError("the observer failed; its log has the cause"))
                os.eventfd_write(self._wakeup.fd, 1)  # for the requests that are left
                raise

    def _take(self, request: requests.Request) -> None:
        answer = None
        match request:
            case requests.Identified():
                self._lifecycle.admit(request.entry, request.sandbox)
            case requests.AddSandbox():
                self._lifecycle.add(request.sandbox, request.pid)
            case requests.AddUnseen():
                self._lifecycle.add_unseen(request.sandbox, request.why, request.started_ns)
            case requests.ListSandboxes():
                answer = self._lifecycle.entries()
            case requests.AddBarrier():
                self._lifecycle.prepare_barrier(request.run_id)
                self._pool.ask(PassBarrier(request.run_id, 0, request.mark, boot_time()), request.answer)
                return
            case requests.AskVerdict():
                self._pool.ask(GiveVerdict(request.run_id, 0), request.answer)
                return
            case requests.AddGapToAll():
                self._lifecycle.add_gap_to_all(request.gap)
            case requests.EndExited():
                self._lifecycle.end_exited()
            case requests.TakeNoMore():
                self._lifecycle.take_no_more()
            case requests.EndAll():
                self._lifecycle.end_all(request.reason)
            case requests.Sweep():
                self._lifecycle.sweep(request.cgroup_ids, request.known_before)
        request.answer.set_result(answer)
