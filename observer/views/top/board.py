"""Keeps a model of each run that a source tells of."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping

from observer.errors import ObserverError
from observer.evaluator import Gate
from observer.v1.events_pb2 import Event
from observer.views.model import RunModel
from observer.views.source import NewsSource, RunNews

MAX_ENDED = 100
_ROWS = 1000
_VERDICT_SECONDS = 0.9


class Board:
    """The runs that `top` shows. One thread follows the source while another draws, so a lock guards them."""

    def __init__(self, source: NewsSource) -> None:
        self.changes = 0
        self.dropped = 0
        self.ended = False
        self.error: Exception | None = None
        self._source = source
        self._lock = threading.Lock()
        self._runs: dict[str, RunModel] = {}
        self._judged_at: dict[str, float] = {}
        self._waiting: dict[str, list[Event]] = {}
        """The events since each run's last verdict.

        They wait for the next verdict, which says which of them begin commands.
        """

    def follow(self) -> None:
        """Returns when the source ends or fails."""
        try:
            for news in self._source:
                self._take(news)
        except Exception as error:
            self.error = error
        self.ended = True
        self.changes += 1

    @contextlib.contextmanager
    def held(self) -> Iterator[Mapping[str, RunModel]]:
        """Locks the board and yields its runs by id."""
        with self._lock:
            yield self._runs

    def _take(self, news: RunNews) -> None:
        model, verdict = self._runs.get(news.run_id), news.verdict
        if not model and news.events and news.events[0].seq > 1:
            return  # The rest of a run that is not on the board, such as a late mark.
        # A live run has a sample each second, so its verdict never grows stale.
        due = time.monotonic() - self._judged_at.get(news.run_id, -_VERDICT_SECONDS) >= _VERDICT_SECONDS
        if not verdict and (due or news.findings):
            # One run that has vanished must not end the news of the others.
            with contextlib.suppress(ObserverError):
                verdict = self._source.verdict(news.run_id)
            self._judged_at[news.run_id] = time.monotonic()
        elif not verdict:
            self._waiting.setdefault(news.run_id, []).extend(news.events)
            return
        events = [*self._waiting.pop(news.run_id, ()), *news.events]
        with self._lock:
            if verdict:
                model = self._runs.setdefault(news.run_id, model or RunModel(verdict, _ROWS))
                model.set_verdict(verdict)
            if model:
                model.feed(events)
            if news.verdict:
                self._judged_at.pop(news.run_id, None)
                self._make_room()
            self.changes += 1

    def _make_room(self) -> None:
        ended = [run_id for run_id, model in self._runs.items() if model.verdict.finished]
        if len(ended) > MAX_ENDED:
            del self._runs[min(ended, key=lambda run_id: self._runs[run_id].verdict.gate is not Gate.PASS)]
            self.dropped += 1
