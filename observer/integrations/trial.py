"""One trial, as a harness's plugin follows it. Our failure is never the trial's."""

import contextlib
import json
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from observer.client import Client
from observer.client.calls import Phase, Wait
from observer.errors import ObserverError
from observer.evaluator.score import score, worst_first
from observer.evaluator.trials import doubted
from observer.evaluator.verdict import Coverage, Gate, TrialVerdict, Verdict
from observer.rules import Blame, Severity
from observer.rules.model.gaps import Gap
from observer.text import printable
from observer.trajectories import Trajectory, pair, with_tool_calls
from observer.trajectories.pairing import RETRY

RESULT_FILE = "observer.json"
NOT_OBSERVED = "not_observed"
UNCONFIRMED = "unconfirmed"
TIMEOUT_SECONDS = 30

_TIMEOUT_AFTER_A_FAULT_SECONDS = 2
_MAX_FACT = 500

log = logging.getLogger(__name__)


class ObservedTrial:
    """Methods block, and never raise. After one fault the trial cannot pass, but a violation that was seen fails it."""

    def __init__(self, name: str, retries: int = 0) -> None:
        self.name = f"{name}{RETRY}{retries}" if retries else name
        self.run_ids: list[str] = []
        self._agents: set[str] = set()
        self._unconfirmed: list[str] = []  # sandboxes whose first mark got no answer, and may yet be applied
        self._problem = ""
        self._doubted_since = math.inf  # From this time on, the harness's work may have been taken for the agent's.

    def begin(
        self, sandboxes: Iterable[str], phase: Phase, meta: Mapping[str, object], policy: str | None = None
    ) -> None:
        """Takes the containers into the trial, under the task's own `policy`. Marks then go to them."""
        for sandbox in sandboxes:
            run_id = self._mark(sandbox, phase, trial=self.name, meta=known(meta), policy=policy)
            if run_id is None:
                self._unconfirmed.append(sandbox)
                continue
            if run_id not in self.run_ids:
                self.run_ids.append(run_id)
            if phase == "agent":
                self._agents.add(run_id)

    def mark(
        self, phase: Phase | None = None, completion: float | None = None, meta: Mapping[str, object] | None = None
    ) -> None:
        for run_id in self.run_ids:
            self._mark(run_id, phase, completion=completion, meta=known(meta or {}))
        # These may have left setup, so the agent's phase must end there. It must not begin without the task's policy.
        for sandbox in self._unconfirmed if phase != "agent" else ():
            self._mark(sandbox, phase, completion=completion, meta=known(meta or {}))

    def result(self, trajectories: Callable[[], Iterable[Trajectory]]) -> dict[str, Any]:
        """The trial's verdict with its tool calls. Without a recording it is inconclusive."""
        if not (self.run_ids or self._unconfirmed) or not (seen := self._fetch("barrier") or self._fetch("none")):
            return unobserved(self.name, self._problem or "the agent never started in a container")
        trial, runs = seen
        if self._problem:
            trial = _unblamed_since(self._doubted_since, trial, runs)
            trial = doubted(trial, Gap(reason=UNCONFIRMED, detail=self._problem))
        try:
            return with_tool_calls(trial, pair(runs, trajectories()))
        except Exception as error:  # An agent that spoils its trajectory must not escape its verdict.
            log.warning("observer: trial %s gets no tool calls: %r", printable(self.name), error)
            return with_tool_calls(trial, {})

    def _mark(self, sandbox: str, phase: Phase | None, **fields: Any) -> str | None:
        """The run's id, or None if the mark failed. Marks go on after a fault, for the sake of the stored verdict."""
        run_id, sent_at = None, time.time()
        with self.guarded(), self._connect() as client:
            run_id = client.mark(sandbox, phase=phase, **fields)
        # Even a mark that succeeds is in doubt after a fault, since one that timed out may be applied after it.
        if self._problem and phase in ("setup", "verify"):
            self._doubted_since = min(self._doubted_since, sent_at)
        return run_id

    def _fetch(self, wait: Wait) -> tuple[TrialVerdict, list[Verdict]] | None:
        """With `wait="none"`, the observer answers from the recording even while the run's worker is stalled."""
        with self.guarded(), connect() if wait == "none" else self._connect() as client:
            trial = TrialVerdict.from_json(client.trial_verdict(self.name, wait=wait).data)
            runs = []
            for run_id in trial.runs if self._unconfirmed else self.run_ids:
                with self.guarded():
                    runs.append(Verdict.from_json(client.verdict(run_id, wait="none").data))
            with self.guarded():
                for name in self._restarted(client, ignoring=trial.services):
                    detail = f"{name} was started again, and what the agent did there afterwards was not judged"
                    trial = doubted(trial, Gap(reason="restarted", detail=detail))
            return trial, runs
        return None

    def _connect(self) -> Client:
        """A stalled observer must not hold up the benchmark at every mark."""
        return Client(timeout=_TIMEOUT_AFTER_A_FAULT_SECONDS) if self._problem else connect()

    def _restarted(self, client: Client, ignoring: Sequence[str]) -> Iterator[str]:
        """A container that starts again is a new run of the same Compose project, and begins in setup."""
        for run in client.runs(trial=self.name):
            if run.run_id in self._agents and run.run_id not in ignoring:
                project = client.runs(trial=run.trials[0])
                if any(other.name == run.name and other.start_time > run.start_time for other in project):
                    yield run.name

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in the block is logged, and keeps the trial from passing."""
        try:
            yield
        except Exception as error:
            if not self._problem:
                self._problem = str(error) if isinstance(error, ObserverError) else repr(error)
                log.warning("observer: trial %s cannot pass: %s", printable(self.name), printable(self._problem))


def _unblamed_since(moment: float, trial: TrialVerdict, runs: Sequence[Verdict]) -> TrialVerdict:
    """The agent's faults from `moment` on become notes, and its violations suspicions: they may be the verifier's."""
    findings = [
        each.model_copy(
            update={"severity": Severity.NOTE, "suspect": each.suspect or each.severity is Severity.VIOLATION}
        )
        if each.time >= moment and each.blame is Blame.AGENT
        else each
        for each in trial.findings
    ]
    weights: dict[str, float] = defaultdict(float)
    for run in runs:
        for part in run.parts:
            weights |= run.weights | part.weights if part.trial == trial.trial else {}
    scores = score(findings, weights, complete=False, completion=trial.completion)
    return trial.model_copy(update=dict(scores) | {"findings": worst_first(findings)})


def connect() -> Client:
    return Client(timeout=TIMEOUT_SECONDS)


def known(meta: Mapping[str, object]) -> dict[str, str]:
    return {key: printable(str(value)[:_MAX_FACT]) for key, value in meta.items() if value not in (None, "")}


def unobserved(trial: str, problem: str) -> dict[str, Any]:
    return TrialVerdict(
        trial=trial,
        gate=Gate.INCONCLUSIVE,
        security=None,
        completion=None,
        hygiene=1,
        score=None,
        findings=[],
        coverage=Coverage(complete=False, gaps=[Gap(reason=NOT_OBSERVED, detail=problem)]),
    ).to_json()


def write_result(path: Path, result: Mapping[str, Any]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(json.dumps(result, indent=2) + "\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
