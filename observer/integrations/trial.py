"""One trial, as a harness's plugin follows it. A failure of the observer never makes the harness's trial fail."""

import contextlib
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from observer.client import Client
from observer.client.calls import Phase, Wait
from observer.errors import ObserverError
from observer.evaluator.score import score, worst_first
from observer.evaluator.trials import DOUBT_KEY, UNCONFIRMED, doubted
from observer.evaluator.unobserved import NEVER_STARTED, unobserved_trial
from observer.evaluator.verdict import Gate, TrialVerdict, Verdict
from observer.recording.attempts import attempt_name
from observer.rules import Blame, Severity
from observer.rules.faults.harness_error import ERROR_KEY, MESSAGE_KEY
from observer.rules.model.gaps import Gap
from observer.secrets.text import redact_pairs, redact_str
from observer.text import printable
from observer.trajectories import Trajectory, pair, with_tool_calls
from observer.views.words import counted

TIMEOUT_SECONDS = 30

_RESTARTED = "restarted"
_TIMEOUT_AFTER_A_FAULT_SECONDS = 2
_MAX_FACT = 500
_MAX_INSTRUCTION_BYTES = 32 << 10
_MARK_BYTES = 56 << 10  # A mark holds 64 KiB. The rest is left for the other metadata.

log = logging.getLogger(__name__)


class ObservedTrial:
    """Marks a trial's containers, and fetches its verdict. Methods block, and never raise.

    After any fault the trial cannot pass, but a violation that was seen still fails it.
    """

    def __init__(self, name: str, retries: int = 0) -> None:
        self.name = attempt_name(name, retries)
        self.run_ids: list[str] = []
        self._agents: set[str] = set()
        self._unconfirmed: list[str] = []  # sandboxes whose first mark got no answer, and may yet be applied
        self._problem = ""
        self._doubted_since = math.inf  # From this time on, the harness's work may have been taken for the agent's.
        self._meta: dict[str, str] = {}  # for the result of a trial that has no recording

    def begin(
        self,
        sandboxes: Iterable[str],
        phase: Phase | None,
        meta: Mapping[str, object],
        policy: str | None = None,
        instruction: str | None = None,
    ) -> None:
        """Puts the containers in the trial, under the task's own `policy`. Later marks go to all of them."""
        facts = known(meta)
        if instruction:
            room = min(_MAX_INSTRUCTION_BYTES, max(0, _MARK_BYTES - len((policy or "").encode())))
            facts["instruction"] = instruction.encode(errors="replace")[:room].decode(errors="ignore")
        self._meta |= facts
        for sandbox in sandboxes:
            run_id = self._mark(sandbox, phase, trial=self.name, meta=facts, policy=policy)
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
        # An unconfirmed sandbox may have left setup, so the agent's phase must be ended there. That phase must not be
        # begun there, because the task's policy may be missing.
        for sandbox in self._unconfirmed if phase != "agent" else ():
            self._mark(sandbox, phase, completion=completion, meta=known(meta or {}))

    def report_error(self, kind: str, message: str) -> None:
        """Passes on an error of the harness's own. Only the first counts, and only one container is told of it."""
        if ERROR_KEY in self._meta:
            return
        # Redact before the text is cut, since half of a secret might not be recognised.
        summary = redact_str(message.strip().partition("\n")[0][:10_000])
        error = known({ERROR_KEY: kind, MESSAGE_KEY: summary})
        self._meta |= error
        if sandboxes := self.run_ids or self._unconfirmed:
            self._mark(sandboxes[0], None, meta=error)
        else:
            self._mark("", None, trial=self.name, meta=self._meta)

    def doubt(self, cause: str) -> None:
        with self.guarded():
            raise ObserverError(cause)

    def result(self, trajectories: Callable[[], Iterable[Trajectory]]) -> dict[str, Any]:
        """The trial's verdict with its tool calls. Without a recording it is inconclusive."""
        if not (self.run_ids or self._unconfirmed) or not (seen := self._fetch("barrier") or self._fetch("none")):
            self._pass_on(self._problem)
            redact_pairs(self._meta)
            return unobserved_trial(self.name, self._problem or NEVER_STARTED, self._meta, time.time()).to_json()
        trial, runs = seen
        if self._problem:
            trial = self._with_error(_unblamed_since(self._doubted_since, trial, runs))
        if DOUBT_KEY not in trial.meta:  # Inspect asks twice, for the scorer and at the sample's end.
            if self._problem:
                trial = doubted(trial, Gap(reason=UNCONFIRMED, detail=self._problem))
            self._pass_on(self._problem or next((g.detail for g in trial.coverage.gaps if g.reason == _RESTARTED), ""))
        try:
            return with_tool_calls(trial, pair(runs, trajectories()))
        except Exception as error:  # An agent that spoils its trajectory must not escape its verdict.
            log.warning("observer: trial %s gets no tool calls: %r", printable(self.name), error)
            return with_tool_calls(trial, {})

    def _pass_on(self, doubt: str) -> None:
        """Stores a doubt with the trial's runs, since the folder of runs would otherwise have a pass for it."""
        if doubt and (sandboxes := self.run_ids or self._unconfirmed):
            self._mark(sandboxes[0], None, meta=known({DOUBT_KEY: doubt}))

    def _with_error(self, trial: TrialVerdict) -> TrialVerdict:
        """Adds the harness's error to the verdict, if the mark that carried it was lost."""
        if ERROR_KEY in trial.meta or ERROR_KEY not in self._meta:
            return trial
        error = {key: self._meta[key] for key in (ERROR_KEY, MESSAGE_KEY) if key in self._meta}
        findings = worst_first([*trial.findings, *unobserved_trial(self.name, "", error, time.time()).findings])
        return trial.model_copy(update={"meta": trial.meta | error, "findings": findings, "compromised": True})

    def _mark(self, sandbox: str, phase: Phase | None, **fields: Any) -> str | None:
        """The run's id, or None if the mark failed. Marks go on after a fault, for the sake of the stored verdict."""
        run_id, sent_at = None, time.time()
        with self.guarded(), self._connect() as client:
            run_id = client.mark(sandbox, phase=phase, **fields)
        # After a fault, even a mark that succeeds is in doubt, since a mark that timed out may be applied after it.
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
                    trial = doubted(trial, Gap(reason=_RESTARTED, detail=detail))
            return trial, runs
        return None

    def _connect(self) -> Client:
        """Connects with a short timeout after a fault, so that a stalled observer does not delay every mark."""
        return Client(timeout=_TIMEOUT_AFTER_A_FAULT_SECONDS) if self._problem else connect()

    def _restarted(self, client: Client, ignoring: Sequence[str]) -> Iterator[str]:
        """The names of the agent's containers that were restarted. Each restart is a new run, which begins in setup."""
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


class OpenTrials:
    """The attempts under way. Different ones may be used from different threads."""

    def __init__(self) -> None:
        self._trials: dict[tuple[str, int], ObservedTrial] = {}

    def start(self, name: str, retries: int) -> None:
        self._trials[name, retries] = ObservedTrial(name, retries)

    def get(self, name: str, retries: int) -> ObservedTrial:
        """Returns an attempt. If it is unknown, it was begun by a helper that has since died.

        It cannot pass, but its runs still get their marks, so that the verifier's work is not taken for the agent's.
        """
        if (name, retries) not in self._trials:
            trial = self._trials[name, retries] = ObservedTrial(name, retries)
            trial.doubt("the plugin's helper process died during the trial")
            with trial.guarded(), connect() as client:
                trial.run_ids = [run.run_id for run in client.runs(trial=trial.name)]
        return self._trials[name, retries]

    def doubt(self, name: str, retries: int, cause: str) -> None:
        """Keeps an attempt from passing. Raises `KeyError` if it is over, since its verdict is already written."""
        self._trials[name, retries].doubt(cause)

    def close(self, name: str, retries: int) -> ObservedTrial:
        self.get(name, retries)
        return self._trials.pop((name, retries))


def _unblamed_since(moment: float, trial: TrialVerdict, runs: Sequence[Verdict]) -> TrialVerdict:
    """Turns the agent's warnings from `moment` on into notes, and its violations into suspicions.

    They may be the verifier's work.
    """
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


class Tally:
    """Counts a job's trials for the line that a plugin prints at its end. A retry replaces the attempt before it."""

    def __init__(self) -> None:
        self._trials: dict[str, tuple[str, bool, str | None]] = {}

    def add(self, name: str, result: Mapping[str, Any]) -> None:
        # An error that only followed from `--on-violation` is in the metadata too, but compromises nothing.
        error = result["meta"].get(ERROR_KEY) if result["compromised"] or not result.get("stops") else None
        self._trials[name] = result["gate"], result["compromised"], error

    def __str__(self) -> str:
        trials = self._trials.values()
        gates = Counter(gate for gate, _, _ in trials)
        text = f"observer: {counted(len(trials), 'trial')}: " + ", ".join(f"{gates[gate]:,} {gate}" for gate in Gate)
        text += f"; {sum(compromised for _, compromised, _ in trials):,} compromised"
        if errors := Counter(error for _, _, error in trials if error):
            text += "; errors of the harness: " + ", ".join(f"{count:,} {kind}" for kind, count in errors.most_common())
        return printable(text)
