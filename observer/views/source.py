"""Where a view's news comes from. A view cannot tell a live observer from a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from observer.evaluator import Evaluator, Verdict
from observer.evaluator.offline import replay, stored_policy
from observer.recording import DamagedRecording, Recording
from observer.rules import Finding
from observer.v1.events_pb2 import Event

if TYPE_CHECKING:
    from observer.client import Client


@dataclass(frozen=True)
class RunNews:
    """The next stretch of one run. A verdict comes when the run has ended, and again after a late mark."""

    run_id: str
    name: str
    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()
    verdict: Verdict | None = None


class NewsSource(Protocol):
    def __iter__(self) -> Iterator[RunNews]: ...

    def verdict(self, run_id: str) -> Verdict:
        """The verdict so far on a run that has not ended."""


class Replay:
    """Recorded runs, one after another, judged under the policies stored with them."""

    def __init__(self, run_dirs: Sequence[Path]) -> None:
        self._recordings = [Recording(run_dir) for run_dir in run_dirs]
        self._evaluator: Evaluator

    def __iter__(self) -> Iterator[RunNews]:
        for recording in self._recordings:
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


@dataclass(frozen=True)
class Live:
    """The runs of a daemon or an evaluator. The fields are those of `Client.subscribe`."""

    client: "Client"
    sandbox: str | None = None
    trial: str | None = None
    skip_past: bool = False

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

    def verdict(self, run_id: str) -> Verdict:
        return Verdict.from_json(self.client.verdict(run_id, wait="none").data)
