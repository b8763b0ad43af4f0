"""One client's stream."""

import asyncio
import bisect
from collections.abc import AsyncIterator, Iterator, Sequence

import structlog

from observer.errors import InputError, ObserverError
from observer.events import KINDS
from observer.recording import DamagedRecording
from observer.service.news import Inbox
from observer.service.wire import finding_message, verdict_message
from observer.store import AnyRun, RunStore, RunUpdate
from observer.store.reader import READS_PER_TURN, RunReader
from observer.v1.service_pb2 import Finding, RunInfo, SubscribeRequest, SubscribeResponse

log = structlog.get_logger()


class Subscription:
    """Reads from the recordings at the client's own pace. `only` is the id of the run that `sandbox` names."""

    def __init__(self, store: RunStore, request: SubscribeRequest, only: str | None) -> None:
        if unknown := set(request.kinds) - set(KINDS):
            raise InputError(f"{min(unknown)[:40]!r} is not a kind of event; use one of {', '.join(KINDS)}")
        self._store = store
        self._request = request
        self._only = only
        self._follows_only_live_runs = not (only or request.trial or request.include_ended)
        self._kinds = frozenset(request.kinds)
        self._reader = RunReader()
        self._next_seq = dict(request.resume)
        # Finished runs that have been sent in full. Only a late mark gives them more to send.
        self._closed: set[str] = set()
        self._trials_told: dict[str, int] = {}

    def wants(self, update: RunUpdate) -> bool:
        if self._follows_only_live_runs and update.result and not update.result.is_first:
            # If the run had ended before the stream began, only its late mark is news.
            self._next_seq.setdefault(update.run_id, update.progress.info.last_seq + 1 - update.events)
        return self._follows(update.progress.info)

    def begin(self) -> list[str]:
        """The ids of the runs to begin with."""
        request, store = self._request, self._store
        run_ids = list(request.resume)
        runs: Sequence[AnyRun | None]
        if self._only:
            runs = [store.get(self._only)]
        else:
            runs = store.live_runs() if self._follows_only_live_runs else store.listing.runs(request.trial)
        for run in runs:
            if run and run.id not in request.resume:
                run_ids.append(run.id)
                self._next_seq[run.id] = run.progress.stored_seq + 1 if request.skip_past else 1
        return run_ids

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
        """Returns the run's next response, or None if there is no news, and whether more is waiting."""
        run = self._store.get(run_id)
        if run is None and self._was_cut_off(run_id):
            raise DamagedRecording(f"the run {run_id} was deleted before it had been read; keep runs for longer")
        if run is None or not self._follows(run.progress.info) or not run.progress.info.last_seq:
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
            if first_seq == 1 and batch.events and not kinds:
                response.policy = run.policy_text()
        response.findings.extend(self._findings(run_id, first_seq, response.next_seq))
        more = response.next_seq <= progress.stored_seq
        if progress.ended and not more:
            response.run.CopyFrom(progress.info)
            response.verdict.CopyFrom(verdict_message(self._store.verdict(run_id), final=True))
            self._closed.add(run_id)
            self._trials_told.pop(run_id, None)
        elif self._trials_told.get(run_id) != len(progress.info.trials):
            response.run.CopyFrom(progress.info)
            self._trials_told[run_id] = len(progress.info.trials)
        self._next_seq[run_id] = response.next_seq
        return response if response.events or response.findings or response.HasField("run") else None, more

    def _follows(self, run: RunInfo) -> bool:
        if self._only:
            return run.run_id == self._only
        return not self._request.trial or self._request.trial in run.trials

    def _was_cut_off(self, run_id: str) -> bool:
        """Whether a missing run was deleted before this stream had sent all of it.

        That is not known of a run that only `resume` names, which may have been read whole, or may be yet to arrive.
        """
        has_begun = run_id in self._trials_told or self._only == run_id
        return has_begun or not (run_id in self._request.resume or run_id in self._closed)

    def _findings(self, run_id: str, first_seq: int, next_seq: int) -> Iterator[Finding]:
        raised = self._store.findings(run_id)
        start, end = (bisect.bisect_left(raised, seq, key=lambda item: item[0]) for seq in (first_seq, next_seq))
        findings = (finding_message(finding) for _, finding in raised[start:end])
        return (finding for finding in findings if finding.severity >= self._request.min_severity)
