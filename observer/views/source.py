"""Where a view's news comes from. A view cannot tell a live observer from a recording."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from observer.errors import ObserverError
from observer.evaluator import Evaluator, Verdict
from observer.evaluator.offline import replay, stored_policy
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
    policy_text: str = ""
    """The run's policy. It is set only in the news that holds the run's first event."""

    @property
    def last_seq(self) -> int:
        return self.events[-1].seq if self.events else 0


class NewsSource(Protocol):
    def __iter__(self) -> Iterator[RunNews]: ...

    def verdict(self, run_id: str) -> Verdict:
        """The verdict so far on a run that has not ended."""

    def verdict_through(self, run_id: str, seq: int) -> Verdict:
        """A verdict that covers the run up to event `seq` of the latest news, or further. Frequent calls are cheap."""


class Replay:
    """Recorded runs, one after another, judged under the policies stored with them."""

    def __init__(self, run_dirs: Sequence[Path]) -> None:
        self._recordings = [Recording(run_dir) for run_dir in run_dirs]
        self._evaluator: Evaluator
        self._whole: Verdict

    def __iter__(self) -> Iterator[RunNews]:
        for recording in self._recordings:
            # The first pass gives the verdict. It also finds any task that was named late, whose policy holds from the
            # start.
            first = Evaluator(policy := stored_policy(recording))
            self._whole = replay(recording, first)
            self._evaluator = evaluator = first.again() or Evaluator(policy)
            run_id = name = recording.path.resolve().name
            with contextlib.suppress(DamagedRecording):  # The verdict reports the damage.
                for batch in recording.batches():
                    if (start := batch.events[0].run_start).run_id:
                        run_id, name = start.run_id, start.name
                    text = recording.policy_text if batch.events[0].seq == 1 else ""
                    yield RunNews(run_id, name, batch.events, evaluator.feed_batch(batch), policy_text=text)
            yield RunNews(run_id, name, verdict=self._whole)

    def verdict(self, run_id: str) -> Verdict:
        return self._evaluator.verdict()

    def verdict_through(self, run_id: str, seq: int) -> Verdict:
        return self._whole


@dataclass(frozen=True)
class Live:
    """The runs of a daemon or an evaluator service. The arguments are those of `Client.subscribe`."""

    client: "Client"
    sandbox: str | None = None
    trial: str | None = None
    skip_past: bool = False
    _latest: dict[str, tuple[float, Verdict]] = field(default_factory=dict, init=False)
    """When `verdict_through` last asked about each run, and the answer."""

    def __iter__(self) -> Iterator[RunNews]:
        names: dict[str, str] = {}
        late_tasks: defaultdict[str, _LateTask] = defaultdict(_LateTask)
        with self.client.subscribe(self.sandbox, trial=self.trial, skip_past=self.skip_past) as updates:
            for update in updates:
                if update.run:
                    names[update.run_id] = update.run.name
                findings = [Finding.model_validate(finding.data) for finding in update.findings]
                verdict = Verdict.from_json(update.verdict.data) if update.verdict else None
                name = names.get(update.run_id, "")
                news = RunNews(update.run_id, name, update.events, findings, verdict, update.policy)
                yield replace(news, findings=late_tasks[news.run_id].findings(news, self))
                if verdict:
                    del late_tasks[update.run_id]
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


class _LateTask:
    """Corrects the streamed findings when a mark names the task late.

    The stream has findings as they were first raised, but a task's policy also holds for what came before its mark. So
    at such a mark, the earlier findings are taken from the verdict.
    """

    def __init__(self) -> None:
        self._since = math.inf
        self._told: set[tuple[str, str, float]] = set()

    def findings(self, news: RunNews, source: NewsSource) -> list[Finding]:
        findings = list(news.findings)
        if news.events:
            self._since = min(self._since, news.events[0].time_ns / 1e9)
        marks = [event for event in news.events if event.HasField("mark")]
        if naming := [event for event in marks if "task" in event.mark.meta or event.mark.HasField("policy")]:
            named_at = naming[-1].time_ns / 1e9
            with contextlib.suppress(ObserverError):  # One run that has vanished must not end the news of the others.
                judged = (news.verdict or source.verdict(news.run_id)).findings
                earlier = [each for each in judged if self._since <= each.time < named_at]
                findings = earlier + [each for each in findings if each.time >= named_at]
        untold = [each for each in findings if not naming or _identity(each) not in self._told]
        self._told.update(map(_identity, untold))
        return untold


def _identity(finding: Finding) -> tuple[str, str, float]:
    return finding.rule, finding.severity, finding.time
