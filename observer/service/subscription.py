"""One client's stream."""

import asyncio
import bisect
from collections.abc import AsyncIterator

import structlog

from observer.errors import InputError, ObserverError
from observer.events import KINDS
from observer.service.news import Inbox
from observer.service.wire import finding_message, verdict_message
from observer.store import Run, RunStore
from observer.store.follower import Follower
from observer.v1.service_pb2 import SubscribeRequest, SubscribeResponse

log = structlog.get_logger()


class Subscription:
    """Reads from the recordings at the client's own pace. `only` is the run that the request's `sandbox` names."""

    def __init__(self, store: RunStore, request: SubscribeRequest, only: Run | None) -> None:
        if unknown := set(request.kinds) - set(KINDS):
            raise InputError(f"{min(unknown)[:40]!r} is not a kind of event; use one of {', '.join(KINDS)}")
        self._store = store
        self._request = request
        self._only = only
        self._kinds = frozenset(request.kinds)
        self._followers: dict[str, Follower] = {}
        # Where to start runs that have no follower: a finished run's is dropped, but a mark may yet come.
        self._places = dict(request.resume)
        self._trials_told: dict[str, int] = {}

    def wants(self, run: Run) -> bool:
        if self._only:
            return run is self._only
        return not self._request.trial or self._request.trial in run.progress.info.trials

    def begin(self, inbox: Inbox) -> None:
        """Queues the runs that exist now."""
        request = self._request
        for run in [self._only] if self._only else self._store.runs(request.trial):
            progress = run.progress
            asked_for = self._only or request.trial or request.include_ended or not progress.finished
            if asked_for or run.id in request.resume:
                inbox.put(run.id)
            if request.skip_past or not asked_for:
                self._places.setdefault(run.id, progress.info.last_seq + 1)
        for run_id in request.resume:
            inbox.put(run_id)

    async def responses(self, inbox: Inbox) -> AsyncIterator[SubscribeResponse]:
        while (run_id := await inbox.get()) is not None:
            try:
                response, more = await asyncio.to_thread(self._advance, run_id)
            except ObserverError as error:
                if self._only or self._request.trial:
                    raise
                # One damaged or deleted run must not end the stream of all the others.
                log.warning("left a run out of a stream", run=run_id, cause=str(error))
                self._followers.pop(run_id, None)
                continue
            if more:
                inbox.put_back(self._followers[run_id].run)
            if response:
                yield response
                if self._only and response.HasField("verdict"):
                    return

    def _advance(self, run_id: str) -> tuple[SubscribeResponse | None, bool]:
        """The run's next response, if there is anything to say, and whether more is waiting."""
        follower = self._followers.get(run_id)
        if follower is None:
            run = self._store.get(run_id)
            if run is None or not self.wants(run):
                return None, False
            follower = self._followers[run_id] = Follower(run, self._places.pop(run_id, 1))
        run, progress, first_seq = follower.run, follower.run.progress, follower.next_seq
        response = SubscribeResponse(run_id=run_id)
        if self._request.omit_events:
            follower.next_seq = max(first_seq, progress.info.last_seq + 1)
        else:
            events = follower.read(progress).events
            response.events.extend(
                [e for e in events if e.WhichOneof("kind") in self._kinds] if self._kinds else events
            )
        response.next_seq = follower.next_seq
        self._add_findings(response, run, first_seq)
        caught_up = follower.caught_up(progress)
        if self._trials_told.get(run_id) != len(progress.info.trials):
            self._trials_told[run_id] = len(progress.info.trials)
            response.run.CopyFrom(progress.info)
        if caught_up and progress.finished:
            response.run.CopyFrom(progress.info)
            response.verdict.CopyFrom(verdict_message(run.verdict(), final=True))
            self._places[run_id] = follower.next_seq
            del self._followers[run_id], self._trials_told[run_id]
        return response if response.events or response.findings or response.HasField("run") else None, not caught_up

    def _add_findings(self, response: SubscribeResponse, run: Run, first_seq: int) -> None:
        raised = run.findings()
        start, end = (
            bisect.bisect_left(raised, seq, key=lambda item: item[0]) for seq in (first_seq, response.next_seq)
        )
        findings = (finding_message(finding) for _, finding in raised[start:end])
        response.findings.extend(finding for finding in findings if finding.severity >= self._request.min_severity)
