"""The path of one run's events: decode, number, write, judge, publish. Times called `at` are on the boot clock."""

from collections.abc import Callable, Collection

from observer.capture.decoding import Decoder
from observer.capture.files.root import Root
from observer.capture.gaps import gap
from observer.capture.numbering import number
from observer.daemon.file_capture import FileCapture
from observer.daemon.inspector import SandboxInspector
from observer.daemon.messages import BeginRun
from observer.evaluator import Verdict
from observer.evaluator.stops import FinalViolation
from observer.policy import Policy
from observer.recording.writer import USUAL_BATCH_BYTES
from observer.store import Owner, RunUpdate
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Batch, Event, Gap, Mark, RunEnd


class Pipeline:
    """The pipeline of one run. Only one thread at a time may use it."""

    def __init__(
        self,
        begin: BeginRun,
        writer: RunWriter,
        policy: Policy,
        paths_of_all_tasks: Collection[str],
        publish: Callable[[RunUpdate], None],
    ) -> None:
        self._root = Root()
        self._root.open_path(begin.root)
        self._clock_offset = begin.clock_offset
        self._decoder = Decoder(self._root, begin.clock_offset, writer.policy_text.encode(), writer.path.name)
        self.inspector = SandboxInspector(begin, self._decoder.context, policy, paths_of_all_tasks)
        self.writer = writer
        self._publish = publish
        self._files: FileCapture | None = None
        self.stop: Callable[[FinalViolation], Event | None] | None = None
        """With `--on-violation`, stops the sandbox and gives the event that says so."""

    def capture_files(self, begin: BeginRun, owner: Owner | None) -> None:
        """Turns on `--capture-files`. Call it before `begin`."""
        redactor = self._decoder.context.redactor
        self._files = FileCapture(begin, self.writer, self._root, redactor, owner, self._store)

    def take_records(self, records: bytes) -> None:
        """Records a batch from the probes. In the common case, no event is handled in Python on its way to the disk."""
        writer = self.writer
        wire = self._decoder.decode(records)
        if not wire or len(wire) > USUAL_BATCH_BYTES or writer.is_dropping:
            self._store(list(Batch.FromString(wire).events), 0)
        else:
            batch = number(wire, writer.next_seq, writer.last_time_ns)
            writer.write(batch)
            writer.judge(batch)
            self._stop_if_due()
            self._publish(writer.take_update())
            at = batch.last_time_ns - self._clock_offset
            self.take_events(self.inspector.sample_on_request(at), at)
        if self._files:
            self._files.after_records()

    def take_events(self, events: list[Event], at: int) -> None:
        """Records events that need no decoding: samples, marks and gaps."""
        self._decoder.context.redactor.hide_names_in(events)
        self._store(events, at)

    def _store(self, events: list[Event], at: int) -> None:
        if not events:
            return
        for event in events:
            event.time_ns = event.time_ns or at + self._clock_offset
        self.writer.append(events)
        self._stop_if_due()
        self._publish(self.writer.take_update())

    def _stop_if_due(self) -> None:
        if self.stop and (violation := self.writer.evaluator.stops.due) and (event := self.stop(violation)):
            self.writer.append([event])

    def begin(self, begin: BeginRun) -> None:
        events = self.inspector.opening(self.writer.path) if self.writer.next_seq == 1 else []
        if begin.resumed and not self.writer.has_ended:
            detail = "The worker process that recorded this sandbox died, and the events that it held were lost."
            events.append(gap(Gap.REASON_OBSERVER_FAULT, detail))
        self.take_events(events, begin.at)
        if self._files and not self.writer.has_ended:
            self._files.at_start()
        self._publish(self.writer.take_update())

    def take_sample(self, at: int) -> None:
        self.take_events(self.inspector.sample_on_schedule(at), at)

    def pass_barrier(self, mark: Mark | None, at: int) -> None:
        marks = [] if mark is None else [Event(mark=self._decoder.context.redactor.mark(mark))]
        if self.writer.has_ended:  # The run is waiting for room on the disk.
            self.take_events(marks, at)
            self.finish()
        elif self._files and mark is not None:
            self.take_events([*self._decoder.pause(), *self.inspector.sample(at)], at)
            self._files.before_mark(mark, at)
            self.take_events(marks, at)
            self._files.after_mark()
        else:
            self.take_events([*self._decoder.pause(), *self.inspector.sample(at), *marks], at)

    def after_mark(self, mark: Mark, at: int) -> None:
        """Records the aliases that a mark brings. This comes after the answer, so the harness does not wait for it."""
        if not self.writer.has_ended:
            self.take_events(self.inspector.aliases_after(mark, at), at)

    def verdict(self) -> Verdict:
        return self.writer.verdict()

    def end(self, reason: RunEnd.Reason, last_events: list[Event], at: int) -> None:
        if not self.writer.has_ended:
            events = [*self._decoder.pause(final=True), *last_events, *self.inspector.sample(at)]
            if reason == RunEnd.REASON_OBSERVER_STOPPED:
                events.append(gap(Gap.REASON_OBSERVER_STOPPED, "The observer stopped while the sandbox was running."))
            if self._files:
                self.take_events(events, at)
                self._files.at_end(reason, at)
                events = []
            self.take_events([*events, Event(run_end=RunEnd(reason=reason))], at)
        self.finish()

    def finish(self) -> None:
        self._root.close()
        self.writer.finish()
        self._publish(self.writer.take_update())

    def retry_writing(self) -> None:
        self.writer.retry()
        self._publish(self.writer.take_update())

    def close(self) -> None:
        self._root.close()
        self.writer.close()
