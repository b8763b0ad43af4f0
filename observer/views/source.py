"""Where a view's news comes from. A view cannot tell a live observer from a recording."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from observer.evaluator import Evaluator, Verdict
from observer.evaluator.offline import audit, replay, stored_policy
from observer.recording import DamagedRecording, Recording
from observer.rules import Finding
from observer.v1.events_pb2 import Event

if TYPE_CHECKING:
    from observer.client import Client

_VERDICT_SECONDS = 0.3


@dataclass(frozen=True)
class RunNews:
    """The next stretch of one run. A verdict comes when the run has ended, and again after a late mark."""

    run_id: str
    name: str
    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()
    verdict: Verdict | None = None

    @property
    def last_seq(self) -> int:
        return self.events[-1].seq if self.events else 0


class NewsSource(Protocol):
    def __iter__(self) -> Iterator[RunNews]: ...

    def verdict(self, run_id: str) -> Verdict:
        """The verdict so far on a run that has not ended."""

    def verdict_through(self, run_id: str, seq: int) -> Verdict:
        """A verdict that covers this event of the latest news, and perhaps later ones. It is cheap to ask often."""


class Replay:
    """Recorded runs, one after another, judged under the policies stored with them."""

    def __init__(self, run_dirs: Sequence[Path]) -> None:
        self._recordings = [Recording(run_dir) for run_dir in run_dirs]
        self._evaluator: Evaluator
        self._recording: Recording
        self._whole: Verdict | None = None

    def __iter__(self) -> Iterator[RunNews]:
        for recording in self._recordings:
            self._recording, self._whole = recording, None
            self._evaluator = evaluator = Evaluator(stored_policy(recording))
            run_id = name = recording.path.resolve().name
            try:
                for batch in recording.batches():
                    if (start := batch.events[0].run_start).run_id:
                        run_id, name = start.run_id, start.name
                    yield RunNews(run_id, name, batch.events, evaluator.feed_batch(batch))
            except DamagedRecording as damage:
                evaluator.add_gap("damaged", str(damage))
            second = evaluator.again()
            yield RunNews(run_id, name, verdict=replay(recording, second) if second else evaluator.verdict(final=True))

    def verdict(self, run_id: str) -> Verdict:
        return self._evaluator.verdict()

    def verdict_through(self, run_id: str, seq: int) -> Verdict:
        """One pass ahead costs less than a verdict for each batch of a long run."""
        self._whole = self._whole or audit(self._recording.path)
        return self._whole


@dataclass(frozen=True)
class Live:
    """The runs of a daemon or an evaluator. The arguments are those of `Client.subscribe`."""

    client: "Client"
    sandbox: str | None = None
    trial: str | None = None
    skip_past: bool = False
    _latest: dict[str, tuple[float, Verdict]] = field(default_factory=dict, init=False)
    """When `verdict_through` last asked about each run, and the answer."""

    def __iter__(self) -> Iterator[RunNews]:
        names: dict[str, str] = {}
        with self.client.subscribe(self.sandbox, trial=self.trial, skip_past=self.skip_past) as updates:
            for update in updates:
                if update.run:
                    names[update.run_id] = update.run.name
                findings = [Finding.model_validate(finding.data) for finding in update.findings]
                verdict = Verdict.from_json(update.verdict.data) if update.verdict else None
                yield RunNews(update.run_id, names.get(update.run_id, ""), update.events, findings, verdict)
                if verdict:
                    names.pop(update.run_id, None)
                    self._latest.pop(update.run_id, None)

    def verdict(self, run_id: str) -> Verdict:
        return Verdict.from_json(self.client.verdict(run_id, wait="none").data)

    def verdict_through(self, run_id: str, seq: int) -> Verdict:
        asked, verdict = self._latest.get(run_id, (-_VERDICT_SECONDS, None))
        if verdict is None or verdict.usage.events < seq:
            # Waiting spares the daemon: one answer then covers all the batches that came meanwhile.
            time.sleep(max(0, asked + _VERDICT_SECONDS - time.monotonic()))
            verdict = self.verdict(run_id)
            self._latest[run_id] = time.monotonic(), verdict
        return verdict
