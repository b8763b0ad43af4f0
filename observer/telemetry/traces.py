"""Sends finished trials to an OTLP collector, from a thread that nothing waits for."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import structlog
from opentelemetry.sdk.trace import ReadableSpan

from observer.bounded import forget_oldest
from observer.errors import ObserverError
from observer.store import RunStore, RunUpdate
from observer.telemetry.collector import Collector
from observer.telemetry.spans import SpanMaker

log = structlog.get_logger()

# How long a finished trial waits before it is sent. A span cannot be revised, and a harness often marks a run, or
# starts its verifier, just after the run ends.
SETTLE_SECONDS = 10.0
_ROUND_SECONDS = 0.5
_EXIT_SECONDS = 3
_SPANS_PER_CALL = 256
_MOST_UNSENT_SPANS = 20_000
_MOST_RUNS = 10_000


@contextmanager
def exporting_traces(store: RunStore, url: str) -> Iterator[None]:
    exporter = _Exporter(store, url)
    thread = threading.Thread(target=exporter.work, name="traces", daemon=True)
    thread.start()
    try:
        with store.listening(exporter.on_update):
            yield
    finally:
        exporter.stopping.set()
        thread.join(_EXIT_SECONDS)
        if thread.is_alive() or exporter.unsent:
            log.warning("some traces were not sent: the collector did not take them in time; check --otlp")


@dataclass
class _Waiting:
    since: float = 0
    run_ids: set[str] = field(default_factory=set)


class _Exporter:
    def __init__(self, store: RunStore, url: str) -> None:
        self.stopping = threading.Event()
        self.unsent: deque[Sequence[ReadableSpan]] = deque()
        self._store = store
        self._maker = SpanMaker()
        self._collector = Collector(url)
        self._judged: deque[tuple[str, Sequence[str], float]] = deque(maxlen=_MOST_RUNS)
        # By (trial, ""), or by ("", run id) for a run with no trial.
        self._waiting: dict[tuple[str, str], _Waiting] = {}
        self._exported: dict[tuple[str, str], None] = {}  # (trial, run id)

    def on_update(self, update: RunUpdate) -> None:
        if update.result:
            self._judged.append((update.run_id, update.progress.info.trials, time.monotonic()))

    def work(self) -> None:
        last = False
        while not last:
            last = self.stopping.wait(_ROUND_SECONDS)
            try:
                self._gather()
                for trial, run_id in self._settled(last):
                    self._queue(trial, run_id)
                    self._send()
                self._send(leaving=last)
            except Exception:
                log.exception("cannot export traces")
        self._collector.close()

    def _gather(self) -> None:
        while self._judged:
            run_id, trials, when = self._judged.popleft()
            for key in [(trial, "") for trial in trials] or [("", run_id)]:
                waiting = self._waiting.setdefault(key, _Waiting())
                waiting.since = when
                waiting.run_ids.add(run_id)

    def _settled(self, last: bool) -> list[tuple[str, str]]:
        unfinished = {trial for run in self._store.live_runs() for trial in run.progress.info.trials}
        return [
            key
            for key, waiting in self._waiting.items()
            if last or (key[0] not in unfinished and time.monotonic() - waiting.since >= SETTLE_SECONDS)
        ]

    def _queue(self, trial: str, run_id: str) -> None:
        new = {each for each in self._waiting.pop((trial, run_id)).run_ids if (trial, each) not in self._exported}
        self._exported.update(dict.fromkeys((trial, each) for each in new))
        forget_oldest(self._exported, _MOST_RUNS)
        try:
            spans = self._of_trial(trial, new) if trial else self._of_run(run_id) if new else ()
        except ObserverError as error:
            log.warning("cannot make a trace", cause=str(error))
            return
        if sum(map(len, self.unsent)) > _MOST_UNSENT_SPANS:
            log.warning("dropped a trace: the collector is still away", trace=trial or run_id)
        else:
            self.unsent += (spans[start : start + _SPANS_PER_CALL] for start in range(0, len(spans), _SPANS_PER_CALL))

    def _of_trial(self, trial: str, new: set[str]) -> Sequence[ReadableSpan]:
        trials = self._store.trials
        ended = [self._store.verdict(run.id) for run in trials.runs(trial) if run.progress.ended]
        return self._maker.of_trial(trial, trials.verdict(trial) if trials.is_over(trial) else None, ended, new)

    def _of_run(self, run_id: str) -> Sequence[ReadableSpan]:
        run = self._store.get(run_id)
        # A late mark may have put it in a trial.
        return self._maker.of_run(self._store.verdict(run_id)) if run and not run.progress.info.trials else ()

    def _send(self, *, leaving: bool = False) -> None:
        while self.unsent and self._collector.is_due(leaving=leaving):
            done = True  # A batch that cannot be encoded must not hold up the others.
            try:
                done = self._collector.send(self.unsent[0])
            finally:
                if done:
                    self.unsent.popleft()
            if not done:
                self.unsent.rotate(-1)  # It may be this batch that the collector cannot cope with.
                return
