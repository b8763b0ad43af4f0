"""The trials of one folder of runs, from their stored verdicts or under another policy."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from observer.errors import InputError
from observer.evaluator import TrialVerdict, Verdict
from observer.evaluator.offline import audit, audit_all
from observer.evaluator.parallel import cores
from observer.evaluator.stored import checked_verdict, stored_verdict
from observer.evaluator.trials import SpanningFindings, facts_of, judge_trial, spanning_findings, spanning_rules
from observer.evaluator.unobserved import is_unobserved
from observer.inputs import MAX_VERDICT_BYTES, parse_json, read_limited
from observer.policy import Policy
from observer.recording import EVENTS_FILE, SUMMARY_FILE, Recording
from observer.recording.attempts import attempt_of
from observer.recording.membership import UNSAVED_PREFIX, stored_trials, trial_verdict_file, unsaved_runs
from observer.recording.search import runs_in
from observer.review.decisions import Decision
from observer.review.trial import Run
from observer.rules import Finding, Severity

_RUNS_FOR_A_PROCESS = 20  # With fewer runs, starting another process takes longer than judging them.

Audit = Callable[[Sequence[Path]], Iterable[Verdict | InputError]]


class Summary(NamedTuple):
    """What a run's run.json says."""

    trials: Sequence[str] = ()
    container_id: str = ""
    size: int = -1
    last_seq: int = -1
    run_id: str = ""


class _StoredTrial(NamedTuple):
    """What a trial's stored verdict knows that the verdicts on its runs do not."""

    runs: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    unobserved: TrialVerdict | None = None
    meta: dict[str, str] = {}  # noqa: RUF012 (it is never changed)
    completion: float | None = None


@dataclass(frozen=True)
class Judging:
    """Where the verdicts on runs come from. By default they are the stored ones."""

    policy: Policy | None = None
    """If this is set, the runs are judged again under it."""
    audit: Audit | None = None
    """The caller's own way to judge runs again."""

    @property
    def again(self) -> bool:
        return bool(self.policy or self.audit)

    def judge(self, run_dirs: Sequence[Path]) -> Iterable[Verdict | InputError]:
        if self.audit:
            return self.audit(run_dirs)
        return audit_all(run_dirs, self.policy, min(cores(), 1 + len(run_dirs) // _RUNS_FOR_A_PROCESS))


class RunFolder:
    """A folder of runs. Verdicts are read only when `load` asks, since a daemon's folder may hold many other jobs."""

    def __init__(self, path: Path, judging: Judging | None = None, given: Sequence[Verdict] | None = None) -> None:
        """If verdicts are `given`, `path` is the file that they came from."""
        self.path, self._judging = path, judging or Judging()
        self.has_recordings = given is None
        self.verdicts = {verdict.run_id: verdict for verdict in given or ()}
        self.given_decisions: dict[str, list[Decision]] = {}
        """The decisions that came with the verdicts of a file, by run id."""
        self.unreadable: dict[str, str] = {}
        self._stored: dict[str, _StoredTrial] = {}
        self._spanning: SpanningFindings | None = None
        self.summaries = {run_id: _summary_of(verdict) for run_id, verdict in self.verdicts.items()}
        self.summaries |= {run_dir.name: _read_summary(run_dir) for run_dir in runs_in(path)}
        self._renamed = {each.run_id: name for name, each in self.summaries.items() if each.run_id != name}
        self._notes = [note.name for note in path.glob(f"{UNSAVED_PREFIX}*")] if self.has_recordings else []

    @cached_property
    def _members(self) -> dict[str, set[str]]:
        """The runs of each trial. This includes provisional trial names that a mark has since replaced."""
        self.load(run_id for run_id, summary in self.summaries.items() if summary.last_seq < 0)
        members = defaultdict(set)
        for run_id, summary in self.summaries.items():
            for name in (*summary.trials, *self.trials_of(run_id)):
                members[name].add(run_id)
        return dict(members)

    @cached_property
    def _attempts(self) -> dict[str, list[str]]:
        attempts = defaultdict(list)
        for name in sorted(self._members, key=attempt_of):
            attempts[attempt_of(name)[0]].append(name)
        return dict(attempts)

    def attempts(self, trial_id: str) -> list[str]:
        """The names of a trial's attempts that had a container, the oldest first."""
        return self._attempts.get(trial_id, [])

    def has(self, name: str) -> bool:
        return name in self._members or os.path.lexists(trial_verdict_file(self.path, name))

    def members(self, name: str) -> set[str]:
        """The ids of the runs that a trial is known to have had."""
        listed = {*self._stored_trial(name).runs, *unsaved_runs(self._notes, name)}
        return self._members.get(name, set()) | set(map(self.name_of, listed))

    def had_failed(self, name: str) -> bool:
        """Whether the trial's stored verdict has a violation."""
        return bool(name) and any(each.severity is Severity.VIOLATION for each in self._stored_trial(name).findings)

    def name_of(self, run_id: str) -> str:
        """The name of the run's folder, which is the run's id unless someone has renamed it."""
        return run_id if run_id in self.summaries else self._renamed.get(run_id, run_id)

    def trials_of(self, run_id: str) -> list[str]:
        """A run's trials. A provisional name, such as a Compose project, is left out once a mark has replaced it."""
        named = self.summaries.get(run_id, Summary()).trials
        parts = self.verdicts[run_id].parts if run_id in self.verdicts else []
        return list(dict.fromkeys(name for name in (*(part.trial for part in parts), *(named[1:] or named)) if name))

    def stored_names(self) -> list[str]:
        return stored_trials(self.path, known=self._members) if self.has_recordings else []

    def unsaved(self) -> list[str]:
        """The runs for which the disk had no room."""
        return [note.removeprefix(UNSAVED_PREFIX).partition("-")[2] for note in self._notes]

    def load(self, run_ids: Iterable[str]) -> None:
        wanted = sorted({each for each in run_ids if each not in self.verdicts and each not in self.unreadable})
        for run_id in wanted:
            if run_id not in self.summaries:
                self.unreadable[run_id] = f"the run {run_id} is missing from {self.path}; restore it, or rerun"
        if not (wanted := [run_id for run_id in wanted if run_id in self.summaries]):
            return
        self._spanning = None
        results: Iterable[Verdict | InputError] = map(self._stored_verdict, wanted)
        if self._judging.again:
            results = self._judging.judge([self.path / run_id for run_id in wanted])
        for run_id, result in zip(wanted, results, strict=True):
            if isinstance(result, InputError):
                self.unreadable[run_id] = str(result)
            else:
                self.verdicts[run_id] = result
                self._renamed.setdefault(result.run_id, run_id)

    def runs(self, run_ids: Iterable[str]) -> list[Run]:
        """The runs with these ids that could be read, the oldest first."""
        found = [
            Run(self.path / run_id if self.has_recordings else None, self.verdicts[run_id])
            for run_id in map(self.name_of, run_ids)
            if run_id in self.verdicts
        ]
        return sorted(found, key=lambda run: (run.verdict.started, run.verdict.run_id))

    def judge(self, name: str, also: Collection[str] = ()) -> TrialVerdict | None:
        """The verdict on a trial, or None if it has no run. `also` lists runs that the harness knows it to have had."""
        members, stored = self.members(name) | set(map(self.name_of, also)), self._stored_trial(name)
        self.load(members)
        runs = [run.verdict for run in self.runs(members)]
        missing = {run_id: self.unreadable[run_id] for run_id in sorted(members) if run_id in self.unreadable}
        violations = [
            each for each in stored.findings if each.run_id in missing and each.severity is Severity.VIOLATION
        ]
        if self._judging.again:
            spanning, violations = self._found_across_runs(), [] if self._judging.policy else violations
        else:
            own = [(each.rule, each.run_id, each.evidence[:1]) for run in runs for each in run.findings]
            kept = [each for each in stored.findings if each.rule in self._spanning_rules]
            spanning = SpanningFindings(
                [each for each in kept if (each.rule, each.run_id, each.evidence[:1]) not in own]
            )
        verdict = judge_trial(name, runs, spanning, missing=missing, violations_of_missing=violations)
        if verdict and missing:  # The harness's facts and its reward hold, though the evidence is gone.
            completion = stored.completion if verdict.completion is None else verdict.completion
            return verdict.model_copy(update={"meta": stored.meta | verdict.meta, "completion": completion})
        return verdict or stored.unobserved

    @cached_property
    def _spanning_rules(self) -> set[str]:
        return {rule.name for rule in spanning_rules()}

    def _found_across_runs(self) -> SpanningFindings:
        if self._spanning is None:
            self._spanning = spanning_findings([facts_of(run.verdict) for run in self.runs(self.verdicts)])
        return self._spanning

    def _stored_verdict(self, run_id: str) -> Verdict | InputError:
        """A run's stored verdict, checked against its recording as cheaply as possible.

        The recording is read only if its length has changed. If just its time has changed, its checksums are checked.
        """
        run_dir, summary = self.path / run_id, self.summaries[run_id]
        try:
            if (verdict := stored_verdict(run_dir)) is None:
                return audit(run_dir)
        except InputError as error:
            return error
        with contextlib.suppress(OSError, InputError):
            events, summarized = os.stat(run_dir / EVENTS_FILE), os.stat(run_dir / SUMMARY_FILE)
            is_as_long = (events.st_size, verdict.usage.events) == (summary.size, summary.last_seq)
            if is_as_long and (events.st_mtime_ns < summarized.st_mtime_ns or Recording(run_dir).passes_checksums()):
                return verdict
        try:
            return checked_verdict(verdict, run_dir, lambda events: None)
        except InputError as error:
            return error

    def _stored_trial(self, name: str) -> _StoredTrial:
        if name not in self._stored:
            self._stored[name] = _StoredTrial()
            with contextlib.suppress(InputError):
                if data := _read_json(trial_verdict_file(self.path, name)):
                    verdict = TrialVerdict.from_json(data | {"commands": []})
                    unobserved = verdict if is_unobserved(verdict) else None
                    self._stored[name] = _StoredTrial(
                        verdict.runs, verdict.findings, unobserved, verdict.meta, verdict.completion
                    )
        return self._stored[name]


def _summary_of(verdict: Verdict) -> Summary:
    return Summary(last_seq=verdict.usage.events)


def _read_summary(run_dir: Path) -> Summary:
    stored = _read_json(run_dir / SUMMARY_FILE)
    try:
        info = stored["run"]
        trials = [str(name) for name in info.get("trials", ())]
        sizes = int(stored["size"]), int(info.get("last_seq", 0))
        return Summary(trials, str(info.get("container_id", "")), *sizes, str(info.get("run_id", "")))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return Summary()


def _read_json(path: Path) -> dict[str, Any]:
    """A file's JSON object, or an empty one if it cannot be read. The runs' own files then supply what they can."""
    with contextlib.suppress(OSError, InputError, ValueError, RecursionError):
        if path.is_file() and isinstance(
            data := parse_json(read_limited(path, MAX_VERDICT_BYTES), for_models=True), dict
        ):
            return data
    return {}
