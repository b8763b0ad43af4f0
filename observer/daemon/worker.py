"""A worker: gives each of its runs' pipelines a turn at their jobs. It is a process, or in `observer run` a thread."""

import contextlib
import gc
import os
import pickle
import select
import socket
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

import structlog

from observer import logs
from observer.capture.gaps import gap
from observer.capture.probes import boot_time
from observer.daemon import messages
from observer.daemon.channel import Channel
from observer.daemon.messages import Answer, BeginRun, EndRun, GiveVerdict, Job, PassBarrier, Report, TakeRecords
from observer.daemon.pipeline import Pipeline
from observer.daemon.stopping import Stopper
from observer.evaluator import Evaluator, Verdict
from observer.policy import parse_policy
from observer.recording import CutRecording
from observer.store import RunUpdate
from observer.store.folder import Descriptor, Folder
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Gap

log = structlog.get_logger()

_TURN_BYTES = 128 << 10  # A turn ends once it has taken this many bytes of records.
_REPORT_SECONDS = 0.05
_STUCK_SECONDS = 0.5
_GC_THRESHOLD = 20_000  # A batch makes thousands of objects that are freed by the next, with no collection.


@dataclass(eq=False)
class _RunQueue:
    run_id: str
    jobs: deque[Job] = field(default_factory=deque)
    pipeline: Pipeline | None = None
    is_scheduled: bool = False  # Whether the run is waiting for a turn, or having one.
    is_over: bool = False


class Worker:
    """Records and judges its share of the runs, on one thread, since more would only wait for Python's global lock.

    A hostile file system can hang that thread in one sandbox. Another thread then takes over the other runs.
    """

    def __init__(self, channel: Channel, setup: messages.WorkerSetup) -> None:
        self._channel = channel
        self._setup = setup
        self._folder = Folder(os.dup(setup.folder_fd), setup.owner)
        self._policy = parse_policy(setup.policy_text)
        self._paths_of_all_tasks = {path for each in self._policy.every_task() for path in each.named_paths()}
        Evaluator(self._policy)  # The first evaluator is slow to make, and would keep the first sandbox waiting.
        self._stopper = Stopper(setup.stopping) if setup.stopping else None
        self._lock = threading.Lock()  # This guards the fields below, and the channel.
        self._runs: dict[str, _RunQueue] = {}
        # Runs that had caught up take turns with those that are behind, so that no backlog delays a quiet run.
        self._fresh: deque[_RunQueue] = deque()
        self._behind: deque[_RunQueue] = deque()
        self._fresh_goes_next = True
        self._reports: list[Report] = [messages.Heartbeat()]
        self._reported_at = 0.0
        self._reports_are_due, self._reports_at_once = True, False
        self._unreported_bytes = 0
        self._thread: threading.Thread | None = None
        self._turn_began: float | None = None
        self._closed = threading.Event()
        self._wakeup = Descriptor(os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK))

    def serve(self) -> None:
        """Returns when the supervisor closes the channel, or dies."""
        self._start_thread()
        while not self._closed.wait(_STUCK_SECONDS):
            if (began := self._turn_began) and time.monotonic() - began > _STUCK_SECONDS:
                self._start_thread()
        self._channel.socket.close()

    def _start_thread(self) -> None:
        with self._lock:
            self._turn_began = None
            self._thread = threading.Thread(target=self._take_turns, name="pipelines", daemon=True)
            self._thread.start()

    def _take_turns(self) -> None:
        waiting = select.poll()
        waiting.register(self._channel.socket, select.POLLIN)
        waiting.register(self._wakeup.fd, select.POLLIN)
        try:
            while self._thread is threading.current_thread():
                if run := self._next_run():
                    self._take_turn(run)
                elif any(fd == self._wakeup.fd for fd, _ in waiting.poll()):
                    with contextlib.suppress(BlockingIOError):  # A thread that is leaving may have read it.
                        os.eventfd_read(self._wakeup.fd)
            os.eventfd_write(self._wakeup.fd, 1)  # The thread that took over must see what this one left.
        except BaseException as error:
            if not isinstance(error, ConnectionError):
                log.exception("a worker failed")
            self._closed.set()

    def _next_run(self) -> _RunQueue | None:
        with self._lock:
            for message in self._channel.receive(wait_for_rest=True):
                self._accept(message)
            is_idle = not self._fresh and not self._behind
            is_due = self._reports_are_due or self._reports_at_once
            if self._reports and is_due and (is_idle or time.monotonic() - self._reported_at > _REPORT_SECONDS):
                self._send_reports()
            if is_idle:
                return None
            takes_fresh = self._fresh and (self._fresh_goes_next or not self._behind)
            self._fresh_goes_next, self._turn_began = not takes_fresh, time.monotonic()
            return (self._fresh if takes_fresh else self._behind).popleft()

    def _accept(self, message: Job | messages.Tick | messages.ReportAtOnce) -> None:
        if isinstance(message, messages.ReportAtOnce):
            self._reports_at_once = message.wanted
        elif isinstance(message, messages.Tick):
            self._reports_are_due = True
            self._reports.append(messages.Heartbeat())
            for run in self._runs.values():
                if run.pipeline and run.pipeline.writer.waits_for_room:
                    self._queue(run, messages.RetryWriting(run.run_id))
                if run.pipeline and run.pipeline.inspector.is_sample_due(message.at):
                    self._queue(run, messages.TakeSample(run.run_id, message.at))
        elif isinstance(message, BeginRun):
            self._queue(self._runs.setdefault(message.run_id, _RunQueue(message.run_id)), message)
        else:
            self._queue(self._runs.get(message.run_id) or _RunQueue(message.run_id, is_over=True), message)

    def _queue(self, run: _RunQueue, job: Job) -> None:
        if isinstance(job, GiveVerdict) and run.pipeline:
            run.jobs.appendleft(job)
        else:
            run.jobs.append(job)
        if not run.is_scheduled:
            run.is_scheduled = True
            self._fresh.append(run)

    def _take_turn(self, run: _RunQueue) -> None:
        taken = 0
        while taken < _TURN_BYTES and (job := self._next_job(run)):
            try:
                self._do(run, job)
            except ConnectionError:
                raise
            except Exception as error:
                log.exception("part of a run could not be recorded", run=run.run_id)
                self._recover(run, job, error)
            if isinstance(job, TakeRecords):
                taken += len(job.records)
            if run.pipeline and run.pipeline.writer.saved:
                run.pipeline, run.is_over = None, True
        with self._lock:
            if self._thread is threading.current_thread():
                self._turn_began = None
            if taken:
                self._reports.append(messages.Consumed(run.run_id, taken))
                self._unreported_bytes += taken
                self._reports_are_due |= self._unreported_bytes > self._setup.queue_bytes // 16
            run.is_scheduled = bool(run.jobs)
            if run.jobs:
                self._behind.append(run)
            elif run.is_over:
                self._runs.pop(run.run_id, None)

    def _next_job(self, run: _RunQueue) -> Job | None:
        """The run's next job. Waiting records are joined, since one large batch costs less than many small ones."""
        with self._lock:
            job = run.jobs.popleft() if run.jobs else None
            if isinstance(job, TakeRecords):
                pieces, size = [job.records], len(job.records)
                while size < _TURN_BYTES and run.jobs and isinstance(more := run.jobs[0], TakeRecords):
                    pieces.append(more.records)
                    size += len(more.records)
                    run.jobs.popleft()
                job = TakeRecords(run.run_id, b"".join(pieces))
            return job

    def _do(self, run: _RunQueue, job: Job) -> None:
        pipeline = run.pipeline
        if isinstance(job, BeginRun):
            writer = self._writer_for(job)
            run.pipeline = pipeline = Pipeline(job, writer, self._policy, self._paths_of_all_tasks, self._publish)
            if self._setup.capture_files:
                pipeline.capture_files(job, self._setup.owner)
            if self._stopper:
                pipeline.stop = partial(self._stopper.stop, job)
            pipeline.begin(job)
        elif isinstance(job, GiveVerdict):
            self._answer(job, pipeline.verdict() if pipeline else None)
        elif isinstance(job, PassBarrier):
            if pipeline:
                pipeline.pass_barrier(job.mark, job.at)
            self._answer(job, pipeline is not None)
            if pipeline and job.mark is not None:
                pipeline.after_mark(job.mark, job.at)
        elif pipeline and isinstance(job, messages.RetryWriting):
            pipeline.retry_writing()
        elif pipeline and isinstance(job, EndRun):
            pipeline.end(job.reason, job.last_events, job.at)
        elif pipeline and not pipeline.writer.has_ended:
            match job:
                case TakeRecords():
                    pipeline.take_records(job.records)
                case messages.TakeEvents():
                    since = job.unless_idle_since
                    if since is None or not pipeline.inspector.was_idle(since, job.at):
                        pipeline.take_events(job.events, job.at)
                case messages.TakeSample():
                    pipeline.take_sample(job.at)

    def _writer_for(self, begin: BeginRun) -> RunWriter:
        path = self._setup.folder / begin.run_id
        if begin.resumed:
            return RunWriter.resume(self._folder, path, (CutRecording,), self._policy, begin.trials)
        return RunWriter.create(self._folder, path, self._policy)

    def _recover(self, run: _RunQueue, job: Job, error: Exception) -> None:
        """Records a failed job as a gap. If even that fails, the run is given up."""
        detail = f"The observer failed while recording ({type(error).__name__}); its log has the cause."
        is_recovered = False
        if (pipeline := run.pipeline) and pipeline.writer.next_seq > 1:
            with contextlib.suppress(Exception):
                if not pipeline.writer.has_ended:
                    pipeline.take_events([gap(Gap.REASON_OBSERVER_FAULT, detail)], boot_time())
                if isinstance(job, EndRun):
                    pipeline.finish()
                is_recovered = True
        if not is_recovered:
            if pipeline:
                pipeline.close()
            run.pipeline, run.is_over = None, True
            self._report(messages.RunFailed(run.run_id))
        if isinstance(job, PassBarrier | GiveVerdict):
            self._answer(job, None)

    def _publish(self, update: RunUpdate) -> None:
        is_first = update.events == update.progress.info.last_seq
        self._report(messages.Published(update), urgent=bool(update.result or update.findings or is_first))

    def _answer(self, job: messages.Question, value: bool | Verdict | None) -> None:
        self._report(Answer(job.run_id, job.question, value), urgent=True)

    def _report(self, report: Report, *, urgent: bool = False) -> None:
        with self._lock:
            self._reports.append(report)
            if urgent:
                self._send_reports()

    def _send_reports(self) -> None:
        reports, self._reports, self._reported_at = self._reports, [], time.monotonic()
        self._reports_are_due, self._unreported_bytes = False, 0
        self._channel.send(reports, wait=True)


def main() -> None:
    """Runs a worker process. The supervisor writes a pickled WorkerSetup to its standard input."""
    setup: messages.WorkerSetup = pickle.load(sys.stdin.buffer)
    logs.configure(*setup.log_settings)
    gc.freeze()  # Garbage collections then skip the objects that the imports made.
    gc.set_threshold(_GC_THRESHOLD)
    Worker(Channel(socket.socket(fileno=int(sys.argv[1]))), setup).serve()
    # Exit at once, with no clean-up, since the next observer may be waiting for this process's locks.
    os._exit(0)


if __name__ == "__main__":
    main()
