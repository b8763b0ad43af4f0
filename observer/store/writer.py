"""Writes and judges one run. What is judged is what is stored, so an audit agrees with the live verdict."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import structlog

from observer.evaluator import Evaluator, Verdict
from observer.evaluator.offline import judge_batches
from observer.evaluator.trials import doubted
from observer.policy import Policy, parse_policy
from observer.recording import MAX_BATCH_BYTES, WireBatch
from observer.recording.writer import serialize
from observer.rules.model.gaps import Gap as CoverageGap
from observer.store.files import DamageKinds, RunFiles
from observer.store.folder import Folder
from observer.store.progress import RunProgress, RunResult, RunUpdate, Seals
from observer.store.summary import RunSummary
from observer.v1.events_pb2 import Batch, Event, Gap, RunEnd
from observer.v1.service_pb2 import RunInfo

log = structlog.get_logger()

# What a run may hold in memory while the disk is full. It is compressed, so this is about 250,000 events.
MAX_HELD_BYTES = 4 << 20
# Events of these kinds are never dropped. They are few, and without them later events would be misread.
_ESSENTIAL_KINDS = frozenset(("run_start", "mark", "stop", "run_end"))
_MAX_EVENT_BYTES = MAX_BATCH_BYTES - 64  # The rest is for the envelope.


class RunWriter:
    """The part of a live run that takes memory and holds its files open. Not safe for threads.

    Each batch goes through `write` and then `judge`, and `take_update` gives what there is to publish.
    """

    def __init__(self, files: RunFiles, policy: Policy) -> None:
        self.last_time_ns = 0
        self.saved = False
        self.path, self.policy_text = files.path, files.policy_text
        self._files = files
        self._summary = RunSummary(RunInfo(run_id=files.path.name))
        self.evaluator = Evaluator(policy)
        for kind in _ESSENTIAL_KINDS:
            self.evaluator.tap(kind, self._summary.take)
        self.evaluator.tap("gap", self._note_gap)
        self._stored_trials: int | None = None  # How many trials the summary on the disk names.
        self._dropped = 0
        self._has_result = False
        # What the next update will say.
        self._events = self._first_time_ns = self._findings_told = 0
        self._gaps: list[Gap] = []
        self._mounts_told = False
        self._result: RunResult | None = None

    @classmethod
    def create(cls, parent: Folder, path: Path, policy: Policy) -> Self:
        return cls(RunFiles(parent, path, policy.dump()), policy)

    @classmethod
    def resume(
        cls, parent: Folder, path: Path, discard: DamageKinds, policy: Policy | None = None, trials: Sequence[str] = ()
    ) -> Self:
        """Resumes a run that another writer left.

        A worker gives its `policy`, for a run that has nothing on the disk yet. `trials` are those that the run is
        known to have joined, since the marks that said so may have been lost.
        """
        files = RunFiles(parent, path, (policy or parse_policy("{}")).dump())
        try:
            batches = files.reopen(discard, patient=policy is not None) if parent.stat(path.name) else ()
            writer = cls(files, parse_policy(files.policy_text, f"the policy stored in {path}"))
            for batch in batches:
                writer._feed(WireBatch.of(batch))
        except BaseException:
            files.close()
            raise
        writer._events, writer._gaps = 0, []
        known = writer._summary.info.trials
        known.extend([trial for trial in trials if trial not in known])
        return writer

    @property
    def next_seq(self) -> int:
        return self._summary.info.last_seq + 1

    @property
    def has_ended(self) -> bool:
        return bool(self._summary.info.end_time_ns)

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The findings that the rules have reported so far, as JSON."""
        return [finding for _, finding in self._summary.findings]

    @property
    def is_dropping(self) -> bool:
        """Whether the disk has refused more than memory may hold. If so, use `append`, which counts the lost events."""
        return self._files.held_bytes > MAX_HELD_BYTES or self._dropped > 0

    @property
    def waits_for_room(self) -> bool:
        return self._files.refusal is not None or (self._has_result and not self.saved)

    def write(self, batch: WireBatch) -> None:
        """Stores a batch. This never fails, because what the disk refuses waits in memory."""
        self._files.add(batch)
        self._files.flush()

    def judge(self, batch: WireBatch) -> None:
        self._feed(batch)
        if self._stored_trials != len(self._summary.info.trials) and not self._has_result:
            self._stored_trials = len(self._summary.info.trials)
            self._files.add_summary(self._summary)
            self._files.flush()

    def take_update(self) -> RunUpdate:
        files, info, findings = self._files, RunInfo(), self._summary.findings
        info.CopyFrom(self._summary.info)
        update = RunUpdate(
            RunProgress(info, files.size, files.stored_seq, self.saved),
            self._events,
            time.time_ns() - self._first_time_ns,
            self._gaps,
            findings[self._findings_told :],
            self._findings_told,
            files.inode,
            self._mounts_untold(),
            self._result,
        )
        self._events, self._gaps, self._findings_told, self._result = 0, [], len(findings), None
        return update

    def append(self, events: Sequence[Event]) -> None:
        """Numbers, writes and judges a few events. An event with no time gets the time of the event before it."""
        if self.is_dropping:
            events = self._without_overflow(events)
        storable = [
            each if each.ByteSize() <= _MAX_EVENT_BYTES else _loss("an event was too large", 1) for each in events
        ]
        for batch in serialize(numbered(storable, self.next_seq, self.last_time_ns)):
            self.write(batch)
            self.judge(batch)

    def receive(self, numbered_events: Batch) -> None:
        """Stores and judges events from a sender that keeps a copy.

        After an OSError or a ValueError, the rest are dropped.
        """
        for batch in list(serialize(numbered_events)):
            self.write(batch)
            if refusal := self._files.refusal:
                self._files.drop_held()
                raise refusal
            self.judge(batch)

    def verdict(self) -> Verdict:
        """The verdict on the events so far. It cannot pass while a full disk could still lose some of them."""
        verdict = self._judged(final=self.has_ended)
        return self._unsaved(verdict) if self.waits_for_room or self._dropped else verdict

    def finish(self, cause: str = "recording stopped before the run ended") -> None:
        """Gives the run its verdict, and tries to save it. A run with no `run_end` gets one, after a gap."""
        if not self.has_ended:
            gap = Gap(reason=Gap.REASON_OBSERVER_STOPPED, detail=cause)
            self.append([Event(gap=gap), Event(run_end=RunEnd(reason=RunEnd.REASON_OBSERVER_STOPPED))])
        verdict, summary = self._judged(final=True), self._summary
        summary.has_facts = bool(verdict.facts)
        seals = self._save(verdict) if self._files.flush() else {}
        self.saved = bool(seals)
        if not self.saved:
            summary.take_verdict(verdict := self._unsaved(verdict))
        self._result = RunResult(verdict, not self._has_result, seals)
        self._has_result = True

    def retry(self) -> None:
        """Tries again to store what the disk refused."""
        if self._files.flush() and self._has_result:
            self.finish()

    def close(self) -> None:
        """Closes the files without finishing the run."""
        self._files.close()

    def _feed(self, batch: WireBatch) -> None:
        info = self._summary.info
        if not self._events:
            self._first_time_ns = batch.first_time_ns
        self._events += batch.last_seq - batch.first_seq + 1
        info.start_time_ns = info.start_time_ns or batch.first_time_ns
        info.last_seq, self.last_time_ns = batch.last_seq, batch.last_time_ns
        for finding in self.evaluator.feed_wire(batch.data):
            self._summary.findings.append((batch.last_seq, finding.to_json()))

    def _judged(self, *, final: bool) -> Verdict:
        """The evaluator's verdict.

        If the task was named late, the recording is judged again under the task's policy.
        """
        if (second := self.evaluator.again()) and self._files.flush():
            return judge_batches(second, self._files.batches, final=final)
        return self.evaluator.verdict(final=final)

    def _mounts_untold(self) -> Sequence[str]:
        if self._mounts_told or self._summary.mounts is None:
            return ()
        self._mounts_told = True
        return self._summary.mounts

    def _note_gap(self, event: Event) -> None:
        self._gaps.append(gap := Gap())
        gap.CopyFrom(event.gap)

    def _without_overflow(self, events: Sequence[Event]) -> Sequence[Event]:
        kept = events
        if not self._files.flush():
            kept = [event for event in events if event.WhichOneof("kind") in _ESSENTIAL_KINDS]
            self._dropped += len(events) - len(kept)
        if not kept or not self._dropped:
            return kept
        dropped, self._dropped = self._dropped, 0
        return [_loss("events were dropped while the disk refused them", dropped), *kept]

    def _unsaved(self, verdict: Verdict) -> Verdict:
        cause = refusal.strerror if (refusal := self._files.refusal) else "its folder refused it"
        return doubted(verdict, CoverageGap(reason="unsaved", detail=f"the run is not yet stored in full: {cause}"))

    def _save(self, verdict: Verdict) -> Seals:
        self._summary.size = self._files.size
        self._summary.take_verdict(verdict)
        try:
            return self._files.seal(self._summary, verdict)
        except OSError as error:
            if not self._has_result:
                log.error("cannot write a verdict yet", run=self._files.path.name, cause=error.strerror)
            return {}


def numbered(events: Sequence[Event], first_seq: int, not_before_ns: int) -> Batch:
    """A copy with consecutive numbers, in which time never goes back."""
    batch = Batch(events=events)
    latest = not_before_ns or (events[0].time_ns if events else 0) or time.time_ns()
    for seq, event in enumerate(batch.events, first_seq):
        event.seq = seq
        event.time_ns = latest = max(latest, event.time_ns)
    return batch


def _loss(detail: str, lost_events: int) -> Event:
    return Event(gap=Gap(reason=Gap.REASON_OBSERVER_FAULT, detail=detail, lost_events=lost_events))
