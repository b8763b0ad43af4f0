"""The evaluator service's end of `DeliveryService`."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor

import grpc
import structlog

from observer.errors import InputError
from observer.policy import Policy, parse_policy
from observer.service.wire import Context, Refusal, statuses
from observer.store import AnyRun, DiskError, LocalRun, RunStore, StoredRun
from observer.store.summary import gate_of
from observer.v1.delivery_pb2 import DeliverRequest, DeliverResponse
from observer.v1.events_pb2 import Batch, Event

log = structlog.get_logger()

_IDLE_SECONDS = 600


class Receiver:
    """Records the runs that daemons deliver, and judges each under `policy`, or else under the run's own policy."""

    def __init__(self, store: RunStore, policy: Policy | None, threads: Executor) -> None:
        self._store = store
        self._policy = policy
        self._threads = threads
        self._creating = threading.Lock()

    async def Deliver(self, request: DeliverRequest, context: Context) -> DeliverResponse:
        async with statuses(context):
            next_seq = await asyncio.get_running_loop().run_in_executor(self._threads, self._take, request)
            return DeliverResponse(next_seq=next_seq)

    def evict_idle_runs(self) -> None:
        """Frees the memory of live runs that get no events, since their daemon may be gone for good."""
        for run in self._store.live_runs():
            if isinstance(run, LocalRun) and time.monotonic() - run.last_used > _IDLE_SECONDS:
                run.evict()

    def close_silent_runs(self, seconds: float) -> None:
        """Judges each run on what has arrived if its daemon has sent nothing for this long, as when its VM is gone."""
        for run in self._store.live_runs():
            if isinstance(run, LocalRun) and not run.progress.ended and time.monotonic() - run.last_used > seconds:
                gate = run.finish(f"the evaluator heard nothing from the run's observer for {seconds:g} s").gate
                log.warning("gave up waiting for the rest of a run", run=run.id, gate=str(gate))

    def _take(self, request: DeliverRequest) -> int:
        events = request.events
        if any(event.seq != seq for seq, event in enumerate(events, max(1, events[0].seq) if events else 1)):
            raise InputError(f"the events of {request.run_id} are not numbered one after another; send them as stored")
        run = self._run_for(request)
        if run is None:
            return 1
        before = run.progress
        if before.info.last_seq and before.info.start_time_ns != request.start_time_ns:
            raise Refusal(grpc.StatusCode.ALREADY_EXISTS, f"another run has the id {run.id}; give each its own")
        try:
            run = self._add_late(run, events) if isinstance(run, StoredRun) else self._add(run, request)
        except ValueError as error:
            raise InputError(f"cannot store {run.id}: {error}; send events as they were stored") from None
        info = run.progress.info
        if run.progress.ended and not run.progress.saved:
            raise DiskError(f"{run.path} could not be written in full; free some space on its disk")
        if isinstance(run, StoredRun) and 0 < request.end_seq <= info.last_seq + 1:
            run.sync()
        if run.progress.ended and run.progress != before:
            log.info("judged", run=run.id, name=info.name, gate=str(gate_of(info)))
        return info.last_seq + 1

    def _add(self, run: AnyRun, request: DeliverRequest) -> AnyRun:
        assert isinstance(run, LocalRun)
        if request.events:
            run.receive(Batch(events=request.events))
        if 0 < request.end_seq <= run.progress.info.last_seq + 1:
            # A daemon that lost power or disk space may never send an end.
            run.finish("the daemon's recording stops short")
        return self._store.get(run.id) or run

    def _add_late(self, run: StoredRun, events: Sequence[Event]) -> StoredRun:
        known = run.progress.stored_seq + 1 - events[0].seq if events else 0
        if not 0 <= known < len(events):
            return run
        if not all(event.HasField("mark") for event in events[known:]):
            raise InputError(
                f"the evaluator has closed {run.id}, and takes only marks for it; "
                "audit the daemon's own recording, and raise the evaluator's --give-up-after if it gave up too soon"
            )
        return self._store.mark_late(run.id, events[known:])

    def _run_for(self, request: DeliverRequest) -> AnyRun | None:
        with self._creating:
            run = self._store.get(request.run_id)
            if run is None and request.events and request.events[0].seq == 1:
                policy = self._policy or parse_policy(request.policy, f"the policy of {request.run_id}")
                run = self._store.create(request.run_id, policy)
            return run
