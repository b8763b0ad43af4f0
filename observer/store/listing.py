"""Finds a store's runs by container, by trial or by page, as the API asks for them."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from observer.errors import ObserverError
from observer.evaluator import Verdict
from observer.evaluator.trials import doubted, judge_container
from observer.rules.model.gaps import Gap
from observer.store.index import IndexEntry
from observer.store.runs import AnyRun

if TYPE_CHECKING:
    from observer.store.store import RunStore

_SHORTEST_ID = 12


class Listing:
    """Lookups in a store, safe for threads. Other observers' runs count only if the store `lists_earlier_runs`."""

    def __init__(self, store: "RunStore") -> None:
        self._store = store

    def of_container(self, name_or_id: str) -> list[AnyRun]:
        """The runs of the latest container with this name, or else this id. Each restart of it begins another run."""
        named = self._listed(self._store.index.named(name_or_id.removeprefix("/")))
        if not named and len(name_or_id) >= _SHORTEST_ID:
            named = self._listed(self._store.index.of_container(name_or_id))
        container = named[-1].progress.info.container_id if named else ""
        earlier = self._runs_of(self._store.index.of_container(container)) if container else []
        return [*(run for run in earlier if _sort_key(run) < _sort_key(named[-1])), *named[-1:]]

    def container_verdict(self, last: AnyRun) -> Verdict:
        """The verdict on a run together with the runs that its container had before a restart."""
        container = last.progress.info.container_id
        entries = self._store.index.of_container(container) if container else []
        verdicts, gaps = [self._store.verdict(last.id)], []
        for entry in entries:
            if (entry.progress.info.start_time_ns, entry.id) < _sort_key(last):
                try:
                    verdicts.append(self._store.verdict(entry.id))
                except ObserverError as error:
                    gaps.append(Gap(reason="missing_run", detail=str(error)))
        return functools.reduce(doubted, gaps, judge_container(verdicts))

    def runs(self, trial: str = "") -> list[AnyRun]:
        """The listed runs that have events, the oldest first."""
        entries = (
            self._store.index.of_trial(trial)
            if trial
            else self._store.index.page(own_only=not self._store.lists_earlier_runs)[::-1]
        )
        return [run for run in self._listed(entries) if run.progress.info.last_seq]

    def page(
        self, before: tuple[int, str] | None, limit: int, *, trial: str = "", live_only: bool = False
    ) -> list[AnyRun]:
        """Up to `limit` of the listed runs, the newest first. `before` is the start time and the id of a run."""
        if trial or live_only:
            few: Sequence[AnyRun] = self.runs(trial) if trial else self._store.live_runs()
            wanted = (run for run in few if run.progress.info.last_seq and not (live_only and run.progress.ended))
            ordered = sorted(wanted, key=_sort_key, reverse=True)
            return [run for run in ordered if before is None or _sort_key(run) < before][:limit]
        runs: list[AnyRun] = []
        own_only = not self._store.lists_earlier_runs
        while len(runs) < limit and (entries := self._store.index.page(own_only=own_only, before=before, limit=limit)):
            runs += self._runs_of(entries)
            before = entries[-1].progress.info.start_time_ns, entries[-1].id
        return runs[:limit]

    def _listed(self, entries: Sequence[IndexEntry]) -> list[AnyRun]:
        return self._runs_of([entry for entry in entries if entry.own or self._store.lists_earlier_runs])

    def _runs_of(self, entries: Sequence[IndexEntry]) -> list[AnyRun]:
        return [run for entry in entries if (run := self._store.run_of(entry))]


def _sort_key(run: AnyRun) -> tuple[int, str]:
    return run.progress.info.start_time_ns, run.id
