"""DeliveryService: the daemon's end. The recordings are its queue, so an absent evaluator costs no memory."""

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
from observer.store import Run, RunStore
from observer.store.follower import Follower
from observer.v1.delivery_pb2 import DeliverRequest
from observer.v1.delivery_pb2_grpc import DeliveryServiceStub

log = structlog.get_logger()

_SENDERS = 4
_RETRY_SECONDS = 0.5
# Long enough for an evaluator that has just restarted to replay a large run.
_CALL_SECONDS = 120
_DRAIN_SECONDS = 10
_HOPELESS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.DATA_LOSS)


@contextlib.asynccontextmanager
async def forwarding(store: RunStore, address: Address, news: News) -> AsyncIterator[None]:
    """Delivers every run that has not been. Close `news` before leaving, which waits a while for the rest."""
    async with address.async_channel() as channel:
        with news.inbox(lambda run: True) as inbox:
            forwarder = _Forwarder(store, address, DeliveryServiceStub(channel), inbox)
            for run_id in (*store.undelivered(), *(run.id for run in store.runs(live_only=True))):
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


class _Forwarder:
    def __init__(self, store: RunStore, address: Address, stub: Any, inbox: Inbox) -> None:
        self._store = store
        self._address = address
        self._stub = stub
        self._inbox = inbox
        self._followers: dict[str, Follower] = {}
        # Runs that a sender has in hand, and whether they have moved on since.
        self._sending: dict[str, bool] = {}
        self._refused: set[str] = set()
        self._fault: grpc.StatusCode | None = None

    async def send(self) -> None:
        """Takes turns among the runs, one call each."""
        while (run_id := await self._inbox.get()) is not None:
            if run_id in self._sending:
                self._sending[run_id] = True
            elif run_id not in self._refused:
                self._sending[run_id] = False
                more = await self._try(run_id)
                if self._sending.pop(run_id) or more:
                    self._inbox.put(run_id)
                if more and (follower := self._followers.get(run_id)):
                    self._inbox.put_back(follower.run)

    async def _try(self, run_id: str) -> bool:
        """Tells whether the run needs another turn."""
        follower = self._followers.pop(run_id, None)
        try:
            run = follower.run if follower else await asyncio.to_thread(self._store.get, run_id)
            return await self._offer(run, follower) if run else False
        except grpc.aio.AioRpcError as error:
            cause = explain(error, self._address)
            if error.code() not in _HOPELESS:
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

    async def _offer(self, run: Run, follower: Follower | None) -> bool:
        """With no follower it offers nothing, to learn where the evaluator stands."""
        progress = run.progress
        request = DeliverRequest(run_id=run.id, start_time_ns=progress.info.start_time_ns)
        if follower:
            request.events.extend((await asyncio.to_thread(follower.read, progress)).events)
            if request.events and request.events[0].seq == 1:
                request.policy = await asyncio.to_thread(run.policy_text)
            if progress.finished and follower.caught_up(progress):
                request.end_seq = min(follower.next_seq, progress.info.last_seq + 1)
            if not request.events and not request.end_seq:
                self._followers[run.id] = follower
                return False
        next_seq = (await self._stub.Deliver(request, timeout=_CALL_SECONDS)).next_seq
        if self._fault:
            log.info("delivering again", evaluator=str(self._address))
            self._fault = None
        if 0 < request.end_seq <= next_seq:
            with contextlib.suppress(ObserverError):  # It will only be offered once more.
                await asyncio.to_thread(run.note_delivered, progress.size)
            return False
        in_step = follower and follower.next_seq == next_seq
        follower = self._followers[run.id] = follower if follower and in_step else Follower(run, next_seq)
        return progress.finished or not follower.caught_up(progress)
