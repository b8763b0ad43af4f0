"""One client's stream."""

import asyncio
import bisect
from collections.abc import AsyncIterator, Iterator

import structlog

from observer.errors import InputError, ObserverError
from observer.events import KINDS
from observer.recording import DamagedRecording
from observer.service.news import Inbox
from observer.service.wire import finding_message, verdict_message
from observer.store import Run, RunStore
from observer.store.reader import READS_PER_TURN, Reader
from observer.v1.service_pb2 import Finding, SubscribeRequest, SubscribeResponse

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
        self._reader = Reader()
        self._next_seq = dict(request.resume)
        # Finished runs of which nothing more is to be said, unless a late mark comes.
        self._closed: set[str] = set()
        self._trials_told: dict[str, int] = {}

    def wants(self, run: Run) -> bool:
        if self._only:
            return run is self._only
        return not self._request.trial or self._request.trial in run.progress.info.trials

    def begin(self, inbox: Inbox) -> None:
        """Queues the runs that exist now."""
        request = self._request
        for run_id in request.resume:
            inbox.put(run_id)
        for run in [self._only] if self._only else self._store.runs(request.trial):
            if run.id in request.resume:
                continue
            progress = run.progress
            if self._only or request.trial or request.include_ended or not progress.finished:
                inbox.put(run.id)
            else:
                self._closed.add(run.id)
            if request.skip_past or run.id in self._closed:
                self._next_seq[run.id] = progress.stored_seq + 1

    async def responses(self, inbox: Inbox) -> AsyncIterator[SubscribeResponse]:
        while (run_id := await inbox.get()) is not None:
            for _ in range(READS_PER_TURN):
                try:
                    response, more = await asyncio.to_thread(self._advance, run_id)
                except ObserverError as error:
                    if self._only or self._request.trial:
                        raise
                    # One damaged or deleted run must not end the stream of all the others.
                    log.warning("left a run out of a stream", run=run_id, cause=str(error))
                    break
                if response:
                    yield response
                    if self._only and response.HasField("verdict"):
                        return
                if not more:
                    break
            else:
                inbox.put(run_id)

    def _advance(self, run_id: str) -> tuple[SubscribeResponse | None, bool]:
        """The run's next response, if there is anything to say, and whether more is waiting."""
        run = self._store.get(run_id)
        if run is None and self._was_cut_off(run_id):
            raise DamagedRecording(f"the run {run_id} was deleted before it had been read; keep runs for longer")
        if run is None or not self.wants(run):
            return None, False
        progress, first_seq = run.progress, self._next_seq.get(run_id) or 1
        if run_id in self._closed and first_seq > progress.stored_seq:
            return None, False
        response = SubscribeResponse(run_id=run_id, next_seq=max(first_seq, progress.stored_seq + 1))
        if not self._request.omit_events:
            batch, kinds = self._reader.read(run, progress, first_seq), self._kinds
            if kinds:
                response.events.extend([event for event in batch.events if event.WhichOneof("kind") in kinds])
            else:
                response.MergeFromString(batch.SerializeToString())  # far quicker than copying each event
            response.next_seq = first_seq + len(batch.events)
        response.findings.extend(self._findings(run, first_seq, response.next_seq))
        more = response.next_seq <= progress.stored_seq
        if progress.finished and not more:
            response.run.CopyFrom(progress.info)
            response.verdict.CopyFrom(verdict_message(run.verdict(), final=True))
            self._closed.add(run_id)
            self._trials_told.pop(run_id, None)
        elif self._trials_told.get(run_id) != len(progress.info.trials):
            response.run.CopyFrom(progress.info)
            self._trials_told[run_id] = len(progress.info.trials)
        self._next_seq[run_id] = response.next_seq
        return response if response.events or response.findings or response.HasField("run") else None, more

    def _was_cut_off(self, run_id: str) -> bool:
        """A run that only `resume` names may have been read whole, or may be yet to arrive."""
        has_begun = run_id in self._trials_told or (self._only is not None and self._only.id == run_id)
        return has_begun or not (run_id in self._request.resume or run_id in self._closed)

    def _findings(self, run: Run, first_seq: int, next_seq: int) -> Iterator[Finding]:
        raised = run.findings()
        start, end = (bisect.bisect_left(raised, seq, key=lambda item: item[0]) for seq in (first_seq, next_seq))
        findings = (finding_message(finding) for _, finding in raised[start:end])
        return (finding for finding in findings if finding.severity >= self._request.min_severity)
