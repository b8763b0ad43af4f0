"""The daemon's end of `DeliveryService`. The recordings are the queue, so an outage costs no memory."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
import structlog

from observer.client.calls import explain
from observer.client.transport import Address
from observer.errors import ObserverError
from observer.service.news import Inbox, News
from observer.store import AnyRun, RunStore, StoredRun
from observer.store.reader import READS_PER_TURN, RunReader
from observer.v1.delivery_pb2 import DeliverRequest
from observer.v1.delivery_pb2_grpc import DeliveryServiceStub

log = structlog.get_logger()

_SENDERS = 4
_RETRY_SECONDS = 0.5
# This is long enough for an evaluator service that has just restarted to replay a large run.
_CALL_SECONDS = 120
_DRAIN_SECONDS = 10
_PERMANENT_ERRORS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.DATA_LOSS)


@contextlib.asynccontextmanager
async def forwarding(store: RunStore, address: Address, news: News) -> AsyncIterator[None]:
    """Delivers every run that is not yet delivered. Close `news` before the block ends, which waits for the rest."""
    async with address.async_channel() as channel:
        with news.inbox(lambda update: True) as inbox:
            forwarder = _Forwarder(store, address, DeliveryServiceStub(channel), inbox)
            for run_id in (*await asyncio.to_thread(_undelivered, store), *(run.id for run in store.live_runs())):
                inbox.put(run_id)
            senders = [asyncio.create_task(forwarder.send()) for _ in range(_SENDERS)]
            try:
                yield
            finally:
                inbox.close()
                done, late = await asyncio.wait(senders, timeout=_DRAIN_SECONDS)
                for sender in late:
                    sender.cancel()
                if late:
                    log.warning(
                        "some runs are not delivered; they go next time --forward is used", folder=str(store.path)
                    )
                for sender in done:
                    sender.result()


def _undelivered(store: RunStore) -> list[str]:
    runs = map(store.get, sorted(store.index.ids(saved_only=True)))
    return [run.id for run in runs if isinstance(run, StoredRun) and not run.is_delivered]


class _Forwarder:
    def __init__(self, store: RunStore, address: Address, stub: Any, inbox: Inbox) -> None:
        self._store = store
        self._address = address
        self._stub = stub
        self._inbox = inbox
        # For each run that is being delivered, the event that the evaluator service last asked for.
        self._next_seq: dict[str, int] = {}
        # The runs that a sender is working on, and whether each has had new events since it began.
        self._sending: dict[str, bool] = {}
        self._refused: set[str] = set()
        self._fault: grpc.StatusCode | None = None

    async def send(self) -> None:
        reader = RunReader()
        while (run_id := await self._inbox.get()) is not None:
            if run_id in self._sending:
                self._sending[run_id] = True
            elif run_id not in self._refused:
                self._sending[run_id] = False
                more = await self._take_turn(run_id, reader)
                if self._sending.pop(run_id) or more:
                    self._inbox.put(run_id)

    async def _take_turn(self, run_id: str, reader: RunReader) -> bool:
        """Sends a limited share of a run, so that others get their turn. Returns whether the run needs another turn."""
        try:
            run = await asyncio.to_thread(self._store.get, run_id)
            for _ in range(READS_PER_TURN):
                if run is None or not await self._offer(run, reader):
                    return False
            return True
        except grpc.aio.AioRpcError as error:
            cause = explain(error, self._address)
            if error.code() not in _PERMANENT_ERRORS:
                if self._fault != error.code():
                    log.warning("cannot deliver yet, and will keep trying", cause=str(cause))
                self._fault = error.code()
                await asyncio.sleep(_RETRY_SECONDS)
                return True
        except ObserverError as error:
            cause = error
        log.error("cannot deliver a run", run=run_id, cause=str(cause))
        self._refused.add(run_id)
        return False

    async def _offer(self, run: AnyRun, reader: RunReader) -> bool:
        """Makes one call, and returns whether there is more to send.

        The first call, and the first after a failure, has no events. It only asks where the service wants to resume.
        """
        progress = run.progress
        request = DeliverRequest(run_id=run.id, start_time_ns=progress.info.start_time_ns)
        if first_seq := self._next_seq.pop(run.id, 0):
            request.events.extend((await asyncio.to_thread(reader.read, run, progress, first_seq)).events)
            if request.events and first_seq == 1:
                request.policy = await asyncio.to_thread(run.policy_text)
            if isinstance(run, StoredRun) and first_seq + len(request.events) > progress.stored_seq:
                request.end_seq = progress.stored_seq + 1
        next_seq: int = (await self._stub.Deliver(request, timeout=_CALL_SECONDS)).next_seq
        if self._fault:
            log.info("delivering again", evaluator=str(self._address))
            self._fault = None
        if 0 < request.end_seq < next_seq:
            log.warning("the evaluator holds events that this recording lacks, and takes no more of it", run=run.id)
        if isinstance(run, StoredRun) and 0 < request.end_seq <= next_seq:
            with contextlib.suppress(ObserverError):  # If this fails, the run is only offered once more.
                await asyncio.to_thread(run.note_delivered)
            return False
        self._next_seq[run.id] = next_seq
        return progress.saved or next_seq <= progress.stored_seq
