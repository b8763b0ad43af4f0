"""The supervisor's side of its workers: it assigns runs, tracks backlogs, and replaces workers that die."""

import contextlib
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import structlog

from observer.daemon import messages, worker
from observer.daemon.channel import Channel
from observer.daemon.messages import BeginRun, EndRun, Job, Question, TakeRecords, WorkerSetup
from observer.errors import ObserverError
from observer.store import RunUpdate

log = structlog.get_logger()

_START_SECONDS = 120
_EXIT_SECONDS = 2
# A run is given up once this many workers in a row have died before they had done any of its work.
_MOST_RESUMPTIONS = 10


class WorkerHandle:
    """A worker process or, for a daemon that has none, a thread."""

    def __init__(self, setup: WorkerSetup, *, in_process: bool) -> None:
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        self.jobs: list[Job | messages.Tick | messages.ReportAtOnce] = []  # The messages that wait to be sent.
        self.run_count = self.silent_ticks = 0
        self.is_ready = self.waits_to_write = self.reports_at_once = False
        self.process: subprocess.Popen[bytes] | None = None
        if in_process:
            threading.Thread(target=worker.Worker(Channel(theirs), setup).serve, name="worker", daemon=True).start()
            return
        with theirs:
            # A process that runs gRPC must not fork. With -P, root imports nothing from the working folder.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), setup.folder_fd),
            )
        assert self.process.stdin
        # A thread writes the setup, since a long policy does not fit in the pipe.
        threading.Thread(target=_feed, args=(self.process, pickle.dumps(setup)), daemon=True).start()

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def close(self) -> None:
        """Waits for the process to exit, and kills it if it does not."""
        self.channel.socket.close()
        if self.process:
            try:
                self.process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(_EXIT_SECONDS)


def _feed(process: subprocess.Popen[bytes], data: bytes) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(data)


@dataclass(eq=False)
class _Assignment:
    """All that another worker would need to go on with a run."""

    begin: BeginRun
    worker: WorkerHandle | None = None
    """None while no worker is alive."""
    backlog: int = 0
    questions: dict[int, tuple[Question, Future[Any]]] = field(default_factory=dict)
    end: EndRun | None = None
    trials: Sequence[str] = ()
    resumptions: int = 0
    is_over: bool = False


class WorkerPool:
    """The workers.

    Only the supervisor's thread uses this, and only `wait_until_ready` and `close` wait for a worker.
    """

    def __init__(self, setup: WorkerSetup, size: int, stall_seconds: int) -> None:
        """With a `size` of 0, a thread of this process does the work."""
        self.poller = select.epoll()
        self.publish: Callable[[RunUpdate], None] = lambda update: None
        self.give_up: Callable[[str], None] = lambda run_id: None
        self._setup, self._size, self._stall_seconds = setup, size, stall_seconds
        self._workers: dict[int, WorkerHandle] = {}  # by descriptor
        self._runs: dict[str, _Assignment] = {}
        self._behind: set[_Assignment] = set()
        self._question_numbers = count()
        self._start_missing()

    def wait_until_ready(self) -> None:
        expected, deadline = max(1, self._size), time.monotonic() + _START_SECONDS
        while sum(each.is_ready for each in self._workers.values()) < expected:
            if len(self._workers) < expected or time.monotonic() > deadline:
                raise ObserverError("a worker process did not start; see the log above, or try fewer --workers")
            for fd, _ in self.poller.poll(1):
                self.attend(fd)

    def begin(self, begin: BeginRun) -> None:
        self._runs[begin.run_id] = run = _Assignment(begin)
        self._assign(run)

    def send(self, job: TakeRecords | messages.TakeEvents | EndRun) -> None:
        run = self._runs[job.run_id]
        if isinstance(job, EndRun):
            run.end = job
        if run.worker:  # With no worker the job is dropped, and the gap that the run gets when it resumes covers that.
            run.worker.jobs.append(job)
            if isinstance(job, TakeRecords):
                run.backlog += len(job.records)
                self._behind.add(run)

    def ask(self, question: Question, answer: Future[Any]) -> None:
        """Sends a question to the run's worker. The answer is False if no worker has the run any more."""
        if (run := self._runs.get(question.run_id)) is None or run.is_over:
            answer.set_result(False)
            return
        question = question._replace(question=next(self._question_numbers))
        run.questions[question.question] = question, answer
        if run.worker:
            run.worker.jobs.append(question)

    def backlogs(self) -> list[dict[str, int]]:
        """For each worker that is behind, the bytes of records that wait, by run id."""
        by_worker: defaultdict[object, dict[str, int]] = defaultdict(dict)
        for run in self._behind:
            by_worker[run.worker][run.begin.run_id] = run.backlog
        return list(by_worker.values())

    def tick(self, at: int) -> None:
        """Call this once a second. Silence is counted in ticks, so that a pause of the whole daemon is not a stall."""
        for fd, each in list(self._workers.items()):
            each.jobs.append(messages.Tick(at))
            each.silent_ticks += 1
            if each.process and each.silent_ticks == (self._stall_seconds if each.is_ready else _START_SECONDS):
                log.error("a worker has stopped answering, and is being replaced", pid=each.process.pid)
                self._replace(fd)
        self._start_missing()

    def flush(self, *, report_at_once: bool) -> None:
        """Sends the jobs that have gathered. Without `report_at_once`, workers report plain progress once a second."""
        for fd, each in list(self._workers.items()):
            if each.reports_at_once != report_at_once:
                each.reports_at_once = report_at_once
                each.jobs.append(messages.ReportAtOnce(report_at_once))
            if each.jobs or each.channel.has_unsent:
                jobs, each.jobs = each.jobs, []
                # The worker's last reports may still be in the socket, so `attend` is left to notice its death.
                with contextlib.suppress(ConnectionError):
                    each.channel.send(jobs, wait=False)
                if each.waits_to_write != each.channel.has_unsent:
                    each.waits_to_write = each.channel.has_unsent
                    self.poller.modify(fd, select.EPOLLIN | select.EPOLLOUT * each.waits_to_write)

    def attend(self, fd: int) -> None:
        """Takes the reports of the worker whose descriptor is ready. Other descriptors are ignored."""
        if (each := self._workers.get(fd)) is None:
            return
        try:
            reports = each.channel.receive(wait_for_rest=False)
        except ConnectionError:
            self._replace(fd)
            return
        for report in reports:
            each.is_ready, each.silent_ticks = True, 0
            try:
                if not isinstance(report, messages.Heartbeat):
                    self._take(report)
            except Exception:  # The reports after it belong to other runs.
                log.exception("cannot take in a worker's report")

    def close(self) -> None:
        for each in self._workers.values():
            each.channel.socket.close()  # Close every socket first, so that the workers exit in parallel.
        for each in self._workers.values():
            each.close()
        for run in self._runs.values():
            self._drop_questions(run)
        self.poller.close()

    def _take(self, report: messages.Published | messages.Consumed | messages.Answer | messages.RunFailed) -> None:
        run_id = report.update.run_id if isinstance(report, messages.Published) else report.run_id
        if (run := self._runs.get(run_id)) is None:
            return
        match report:
            case messages.Published(update):
                run.is_over, run.trials = update.progress.saved, update.progress.info.trials
                if update.result:  # The supervisor now closes the root, and its descriptor's number may be reused.
                    run.begin = run.begin._replace(root="")
                self.publish(update)
            case messages.Consumed(_, size):
                run.backlog, run.resumptions = run.backlog - size, 0
            case messages.Answer(_, question, value) if question in run.questions:
                run.questions.pop(question)[1].set_result(value)
                run.resumptions = 0
            case messages.RunFailed():
                self._give_up(run)
        if not run.backlog or run.is_over:
            self._behind.discard(run)
        if run.is_over and not run.questions:
            self._release(run)

    def _assign(self, run: _Assignment) -> None:
        """Gives the run to the worker with the fewest runs, among those that answer."""
        run.worker = min(self._workers.values(), key=lambda each: (each.silent_ticks > 2, each.run_count), default=None)
        if run.worker is None:
            run.begin = run.begin._replace(resumed=True)
            return
        run.worker.run_count += 1
        run.worker.jobs += [run.begin, *(question for question, _ in run.questions.values())]
        run.worker.jobs += [run.end] if run.end else []

    def _replace(self, fd: int) -> None:
        dead = self._workers.pop(fd)
        self.poller.unregister(fd)
        dead.kill()
        dead.channel.socket.close()
        threading.Thread(target=dead.close, daemon=True).start()
        orphans = [run for run in self._runs.values() if run.worker is dead]
        log.error("a worker died, so its runs have a gap and cannot pass", runs=len(orphans))
        # A worker that could not even start is replaced at the next tick, and not in a tight loop.
        if dead.is_ready:
            self._start_missing()
        for run in orphans:
            self._behind.discard(run)
            run.begin, run.backlog = run.begin._replace(resumed=True, trials=tuple(run.trials)), 0
            run.resumptions += 1
            if run.resumptions > _MOST_RESUMPTIONS:
                self._give_up(run)
            if run.is_over:
                self._release(run)
            else:
                self._assign(run)

    def _start_missing(self) -> None:
        try:
            while len(self._workers) < max(1, self._size):
                fresh = WorkerHandle(self._setup, in_process=not self._size)
                self._workers[fd := fresh.channel.socket.fileno()] = fresh
                self.poller.register(fd, select.EPOLLIN)
                for run in [run for run in self._runs.values() if run.worker is None]:
                    self._assign(run)
        except OSError as error:
            log.error("cannot start a worker process", cause=error.strerror)

    def _give_up(self, run: _Assignment) -> None:
        run.is_over = True
        self.give_up(run.begin.run_id)

    def _release(self, run: _Assignment) -> None:
        del self._runs[run.begin.run_id]
        self._drop_questions(run)
        if run.worker:
            run.worker.run_count -= 1

    def _drop_questions(self, run: _Assignment) -> None:
        while run.questions:
            run.questions.popitem()[1][1].set_result(False)
