"""Numbers, stores and judges one run's events. What is judged is what is stored, so an audit agrees."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from observer.evaluator import Evaluator
from observer.policy import Policy, parse_policy
from observer.recording import MAX_BATCH_BYTES
from observer.store.files import Damage, RunFiles
from observer.store.summary import Summary
from observer.v1.events_pb2 import Batch, Event, Gap
from observer.v1.service_pb2 import RunInfo

log = structlog.get_logger()

# Few, and without them later events would be misread.
_LANDMARKS = frozenset(("run_start", "mark", "run_end"))
# Leaves room for the envelope.
_MAX_EVENT_BYTES = MAX_BATCH_BYTES - 64


@dataclass
class Intake:
    """The events that a run took in since it last told of its progress. Reading a stored run again adds none."""

    events: int = 0
    first_time_ns: int = 0
    gaps: list[Gap] = field(default_factory=list)


class Journal:
    """The part of a run that takes memory. Not safe for threads."""

    def __init__(self, files: RunFiles, policy: Policy) -> None:
        self.evaluator = Evaluator(policy)
        self.summary = Summary(RunInfo(run_id=files.path.name))
        for kind in _LANDMARKS:
            self.evaluator.tap(kind, self.summary.take)
        self.evaluator.tap("gap", lambda event: self._intake.gaps.append(event.gap))
        self._files = files
        self._policy = policy
        self._time_ns = 0
        self._intake = Intake()
        # While the disk refuses: what has been judged but not stored, and how many events were dropped.
        self._held: Batch | None = None
        self._dropped = 0

    @classmethod
    def replay(cls, files: RunFiles, discard: Damage) -> "Journal":
        """Reads a stored run, and leaves it open for more."""
        policy_text, batches = files.reopen(discard)
        journal = cls(files, parse_policy(policy_text, f"the policy stored in {files.path}"))
        for batch in batches:
            journal._judge(batch)
        journal.take_intake()
        return journal

    def take_intake(self) -> Intake:
        intake, self._intake = self._intake, Intake()
        return intake

    def number(self, events: Sequence[Event]) -> Batch:
        """A copy that follows on from what has been judged. An event with no time gets that of the one before."""
        return self._number(Batch(events=events))

    def _number(self, batch: Batch) -> Batch:
        latest = self._time_ns or batch.events[0].time_ns or time.time_ns()
        for seq, event in enumerate(batch.events, self.summary.info.last_seq + 1):
            event.seq = seq
            if (time_ns := event.time_ns) < latest:
                event.time_ns = latest
            else:
                latest = time_ns
        return batch

    def extend(self, batch: Batch) -> None:
        """Takes numbered events, or raises OSError or ValueError and changes nothing."""
        self._write(batch)
        self._judge(batch)

    def append(self, given: Sequence[Event] | Batch) -> None:
        """Never fails. Once the disk refuses there is a gap, and most events are dropped until it takes more."""
        events = given.events if isinstance(given, Batch) else given
        if not self.flush():
            kept = [event for event in events if event.WhichOneof("kind") in _LANDMARKS]
            self._dropped += len(events) - len(kept)
            if kept:
                self._hold(self._after_loss(kept))
            return
        batch = given if isinstance(given, Batch) and not self._dropped else Batch(events=self._after_loss(events))
        events = batch.events
        try:
            if events:
                self.extend(self._number(batch))
        except ValueError:
            self.append(_storable(events))
        except OSError as error:
            log.error("cannot write the recording", run=self._files.path.name, cause=error.strerror)
            held = _storable(events)
            # Only marks may follow `run_end`.
            end = next((index for index, event in enumerate(held) if event.HasField("run_end")), len(held))
            held.insert(end, _gap(f"the recording could not be written: {error.strerror}", 0))
            self._hold(held)

    def flush(self) -> bool:
        """Tries again to store what the disk refused, and tells whether all is now stored."""
        if self._held is None:
            return True
        try:
            self._write(self._held)
        except OSError:
            return False
        self._held = None
        return True

    def _after_loss(self, events: Sequence[Event]) -> Sequence[Event]:
        dropped, self._dropped = self._dropped, 0
        return [_gap("events were dropped while the disk refused them", dropped), *events] if dropped else events

    def _hold(self, events: Sequence[Event]) -> None:
        batch = self.number(events)
        self._judge(batch)
        self._held = self._held or Batch()
        self._held.MergeFrom(batch)

    def _write(self, batch: Batch) -> None:
        if not self._files.writable:
            self._files.create(self._policy.dump())
        self._files.write(batch)

    def _judge(self, batch: Batch) -> None:
        events, info, intake = batch.events, self.summary.info, self._intake
        intake.events += len(events)
        intake.first_time_ns = intake.first_time_ns or events[0].time_ns
        info.start_time_ns = info.start_time_ns or events[0].time_ns
        info.last_seq, self._time_ns = events[-1].seq, events[-1].time_ns
        self.summary.findings += [(info.last_seq, finding.to_json()) for finding in self.evaluator.feed_batch(batch)]


def _storable(events: Sequence[Event]) -> list[Event]:
    return [event if event.ByteSize() <= _MAX_EVENT_BYTES else _gap("an event was too large", 1) for event in events]


def _gap(detail: str, lost_events: int) -> Event:
    return Event(gap=Gap(reason=Gap.REASON_OBSERVER_FAULT, detail=detail, lost_events=lost_events))
