"""One trial, as a harness's plugin follows it. Our failure is never the trial's."""

import contextlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from observer.client import Client
from observer.client.calls import Phase
from observer.errors import ObserverError
from observer.evaluator.trials import doubted
from observer.evaluator.verdict import Coverage, Gate, TrialVerdict, Verdict
from observer.rules.model.gaps import Gap
from observer.text import printable
from observer.trajectories import Trajectory, pair, with_tool_calls
from observer.trajectories.pairing import RETRY

RESULT_FILE = "observer.json"
NOT_OBSERVED = "not_observed"
TIMEOUT_SECONDS = 30

_MAX_FACT = 500

log = logging.getLogger(__name__)


class ObservedTrial:
    """Methods block, and never raise. After one fault the phases are in doubt, so the trial is not judged."""

    def __init__(self, name: str, retries: int = 0) -> None:
        self.name = f"{name}{RETRY}{retries}" if retries else name
        self.run_ids: list[str] = []
        self._agents: set[str] = set()
        self._problem = ""

    def begin(
        self, sandboxes: Iterable[str], phase: Phase, meta: Mapping[str, object], policy: str | None = None
    ) -> None:
        """Takes the containers into the trial, under the task's own `policy`. Marks then go to them."""
        with self.guarded(), connect() as client:
            for sandbox in () if self._problem else sandboxes:
                run_id = client.mark(sandbox, trial=self.name, phase=phase, meta=known(meta), policy=policy)
                if run_id not in self.run_ids:
                    self.run_ids.append(run_id)
                if phase == "agent":
                    self._agents.add(run_id)

    def mark(
        self, phase: Phase | None = None, completion: float | None = None, meta: Mapping[str, object] | None = None
    ) -> None:
        with self.guarded(), connect() as client:
            for run_id in () if self._problem else self.run_ids:
                client.mark(run_id, phase=phase, completion=completion, meta=known(meta or {}))

    def result(self, trajectories: Callable[[], Iterable[Trajectory]]) -> dict[str, Any]:
        """The trial's verdict with its tool calls. Without a recording it is inconclusive."""
        with self.guarded(), connect() as client:
            if self.run_ids and not self._problem:
                trial = TrialVerdict.from_json(client.trial_verdict(self.name).data)
                runs = [Verdict.from_json(client.verdict(run_id, wait="none").data) for run_id in self.run_ids]
                for name in self._restarted(client, ignoring=trial.services):
                    detail = f"{name} was started again, and what the agent did there afterwards was not judged"
                    trial = doubted(trial, Gap(reason="restarted", detail=detail))
                try:
                    return with_tool_calls(trial, pair(runs, trajectories()))
                except Exception as error:  # An agent that spoils its trajectory must not escape its verdict.
                    log.warning("observer: trial %s gets no tool calls: %r", printable(self.name), error)
                    return with_tool_calls(trial, {})
        return unobserved(self.name, self._problem or "the agent never started in a container")

    def _restarted(self, client: Client, ignoring: Sequence[str]) -> Iterator[str]:
        """A container that starts again is a new run of the same Compose project, and begins in setup."""
        for run in client.runs(trial=self.name):
            if run.run_id in self._agents and run.run_id not in ignoring:
                project = client.runs(trial=run.trials[0])
                if any(other.name == run.name and other.start_time > run.start_time for other in project):
                    yield run.name

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in the block is logged, and leaves the trial unjudged."""
        try:
            yield
        except Exception as error:
            if not self._problem:
                self._problem = str(error) if isinstance(error, ObserverError) else repr(error)
                log.warning("observer: trial %s is not judged: %s", printable(self.name), printable(self._problem))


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
