"""Verdicts on trials, stored as trials/<trial>/verdict.json."""

import contextlib
import hashlib
import json
import math
import threading
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from observer.bounded import forget_oldest
from observer.errors import InputError, ObserverError
from observer.evaluator import Evaluator, Gate, TrialVerdict, Verdict, judge_trials
from observer.evaluator.trials import doubted
from observer.policy import parse_policy
from observer.recording import VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER
from observer.rules import Finding, Rule
from observer.rules.model.gaps import Gap
from observer.rules.registry import installed_rules
from observer.store.folder import Folder
from observer.store.reader import Reader
from observer.store.run import Run

_REMEMBERED_RUNS = 64
_RECALLED_EVENTS = 500_000  # a few seconds of a restart
_MAX_NAME = 200


class Trials:
    """Findings that span runs rest on facts that are not stored, so those of the latest runs are kept."""

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._recent: dict[str, Verdict] = {}

    def remember(self, verdict: Verdict) -> None:
        if not verdict.facts:
            return
        with self._lock:
            self._recent[verdict.run_id] = verdict
            forget_oldest(self._recent, _REMEMBERED_RUNS)

    def recall(self, finished: Sequence[Run]) -> None:
        """After a restart, judges the latest runs again for their facts. They come oldest first."""
        latest = [run for run in finished if run.has_facts][-_REMEMBERED_RUNS:]
        while sum(run.progress.stored_seq for run in latest) > _RECALLED_EVENTS:
            del latest[0]
        for run in latest:
            with contextlib.suppress(ObserverError):
                self.remember(_judge_again(run))

    def judge(self, trial: str, verdicts: Sequence[Verdict], stored: TrialVerdict | None) -> TrialVerdict | None:
        with self._lock:
            runs = {verdict.run_id: verdict for verdict in verdicts} | self._recent
        verdict = _verdict_on(trial, runs)
        if verdict is None or not (forgotten := _forgotten(stored, verdict, runs)):
            return verdict
        for finding in forgotten:
            run = runs[finding.run_id]
            runs[run.run_id] = run.model_copy(update={"findings": [*run.findings, finding]})
        return _verdict_on(trial, runs)

    def judge_without(
        self, trial: str, verdicts: Sequence[Verdict], stored: TrialVerdict | None, deleted: list[str]
    ) -> TrialVerdict | None:
        """For a trial that a run has joined since others were deleted. It can fail, but no longer pass."""
        verdict = self.judge(trial, verdicts, stored)
        if verdict is None or (stored and stored.gate is Gate.FAIL):
            return stored
        gap = Gap(reason="deleted", detail=f"the trial's run {deleted[0]} was deleted before its last one ended")
        return doubted(verdict, gap).model_copy(update={"runs": [*deleted, *verdict.runs]})

    def written_at(self, trial: str) -> float:
        status = self._root.stat(f"{TRIALS_FOLDER}/{_name(trial)}/{VERDICT_FILE}")
        return status.st_mtime if status else 0

    def stored(self, trial: str) -> TrialVerdict | None:
        try:
            with self._root.open_folder(TRIALS_FOLDER) as trials, trials.open_folder(_name(trial)) as folder:
                return TrialVerdict.from_json(folder.read(VERDICT_FILE))
        except (OSError, InputError):
            return None

    def write(self, verdict: TrialVerdict) -> None:
        with self._root.ensure_folder(TRIALS_FOLDER) as trials, trials.ensure_folder(_name(verdict.trial)) as folder:
            folder.replace(VERDICT_FILE, json.dumps(verdict.to_json(), indent=2).encode() + b"\n")


def _judge_again(run: Run) -> Verdict:
    evaluator, reader, seq = Evaluator(parse_policy(run.policy_text())), Reader(), 1
    while (batch := reader.read(run, run.progress, seq)).events:
        evaluator.feed_batch(batch)
        seq += len(batch.events)
    return evaluator.verdict(final=True)


def _verdict_on(trial: str, runs: Mapping[str, Verdict]) -> TrialVerdict | None:
    return next((verdict for verdict in judge_trials(runs.values()) if verdict.trial == trial), None)


def _forgotten(stored: TrialVerdict | None, fresh: TrialVerdict, runs: Mapping[str, Verdict]) -> list[Finding]:
    """What was found across runs while their facts were still at hand."""
    if stored is None:
        return []
    spanning = {name for name, rule in installed_rules().items() if rule.facts is not Rule.facts}
    found = [_identity(finding) for finding in fresh.findings]
    # A late mark may have brought an earlier run into the trial, and its acts are then no other trial's.
    joined = min((runs[run_id].started for run_id in fresh.runs if run_id not in stored.runs), default=math.inf)
    return [
        each
        for each in stored.findings
        if each.rule in spanning and each.run_id in fresh.runs and each.time < joined and _identity(each) not in found
    ]


def _identity(finding: Finding) -> object:
    return finding.rule, finding.run_id, finding.evidence[:1]


def _name(trial: str) -> str:
    """One visible path component, and a different one for each trial."""
    name = quote(trial, safe="")
    if name.startswith(".") or name == VERDICT_FILE:  # The latter would match DIR/*/verdict.json.
        name = name.replace(".", "%2E", 1)
    return name if len(name) <= _MAX_NAME else f"{name[:128]}+{hashlib.sha256(trial.encode()).hexdigest()}"
