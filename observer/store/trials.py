"""Keeps track of trials: which runs each has, its verdict, and trials/<trial>/verdict.json.

A trial's verdict accounts for every run that the folder has known to belong to it. A run that cannot be read counts as
a gap, so the trial can fail without it, but cannot pass.
"""

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import unquote

import structlog

from observer.errors import InputError, ObserverError
from observer.evaluator import Gate, TrialVerdict, Verdict
from observer.evaluator.trials import SpanningFindings, facts_of, judge_trial, spanning_findings, spanning_rules
from observer.evaluator.unobserved import NEVER_STARTED, is_unobserved, unobserved_trial
from observer.recording import SUMMARY_FILE, VERDICT_FILE
from observer.recording.attempts import attempt_name, attempt_of
from observer.recording.membership import OUTDATED_FILE, trial_folder_name, unsaved_runs
from observer.recording.search import TRIALS_FOLDER
from observer.rules import Finding, RunFacts, Severity
from observer.rules.registry import BUILT_IN
from observer.store.runs import AnyRun, StoredRun

if TYPE_CHECKING:
    from observer.store.store import RunStore

log = structlog.get_logger()

# To get the facts of earlier observers' runs, those runs are judged again, the newest first. This limits how many
# events that may take for one verdict.
_RECALLED_EVENTS = 2_000_000
_LOCK_SECONDS = 5


class Trials:
    """The trials of a store. It is safe for threads, and writes verdicts on a thread of its own."""

    def __init__(self, store: "RunStore") -> None:
        self._store = store
        self._lock = threading.Lock()
        self._queued: set[str] = set()
        self._unwritten: set[str] = set()  # The trials whose verdicts the disk refused.
        self._writer = ThreadPoolExecutor(1, "trials")
        self._next_attempts: dict[str, str] = {}

    def retry_known_trials(self) -> None:
        """From now on, the name of a trial that the folder already has stands for that trial's next attempt."""
        names = {trial for trial, _ in self._store.index.memberships()}
        # A trial that never had a sandbox, or whose runs were deleted, is known only by its folder.
        with contextlib.suppress(OSError), self._store.root.open_folder(TRIALS_FOLDER) as trials:
            names.update(map(unquote, trials.names()))
        attempts = sorted(map(attempt_of, names))
        self._next_attempts = {trial: attempt_name(trial, earlier + 1) for trial, earlier in attempts}

    def stored_name(self, name: str) -> str:
        """The name under which the folder keeps the trial that a label, a mark or a client calls `name`."""
        return self._next_attempts.get(name, name)

    def runs(self, trial: str) -> list[AnyRun]:
        """The trial's runs that are live here or stored, the oldest first."""
        return [run for entry in self._store.index.of_trial(trial) if (run := self._store.run_of(entry))]

    def is_listed(self, trial: str) -> bool:
        """Whether the API may answer for this trial.

        If the store lists only its own runs, the trial needs one of those.
        """
        return any(entry.own or self._store.lists_earlier_runs for entry in self._store.index.of_trial(trial))

    def is_over(self, trial: str) -> bool:
        return all(entry.progress.ended for entry in self._store.index.of_trial(trial))

    def verdict(self, trial: str) -> TrialVerdict | None:
        """Judges the trial as it now stands. Returns None if no run belongs to it."""
        unsaved = unsaved_runs(self._store.refresh(), trial)
        stored = self.stored(trial)
        members = {entry.id for entry in self._store.index.of_trial(trial)} | {
            *unsaved,
            *(stored.runs if stored else ()),
        }
        if not members and stored and is_unobserved(stored):
            return stored
        verdicts, missing = [], {}
        for run_id in sorted(members):
            try:
                verdicts.append(self._store.verdict(run_id))
            except ObserverError as error:
                missing[run_id] = str(error)
        spanning = self._spanning(verdicts)
        spanning.findings.extend(_still_standing(stored, verdicts, spanning.findings))
        earlier = stored.findings if stored else ()
        violations = [each for each in earlier if each.run_id in missing and each.severity is Severity.VIOLATION]
        return judge_trial(trial, verdicts, spanning, missing=missing, violations_of_missing=violations)

    def add_unobserved(self, trial: str, meta: Mapping[str, str]) -> None:
        """Stores the verdict on a trial that never had a sandbox, so that it is counted with the others."""
        try:
            self._write_verdict(trial, without_runs=unobserved_trial(trial, NEVER_STARTED, meta, time.time()))
        except OSError as error:
            raise ObserverError(f"cannot store the trial {trial[:200]!r}: {error.strerror}; check the disk") from None

    def stored(self, trial: str) -> TrialVerdict | None:
        for name in (VERDICT_FILE, OUTDATED_FILE):
            with (
                contextlib.suppress(OSError, InputError),
                self._store.root.open_folder(TRIALS_FOLDER) as trials,
                trials.open_folder(trial_folder_name(trial)) as folder,
            ):
                return TrialVerdict.from_json(folder.read(name))
        return None

    def take_facts(self, verdict: Verdict) -> bool:
        """Remembers what a run's rules kept for findings that span runs, and tells whether it has any such facts."""
        index = self._store.index
        if verdict.facts:
            index.put_facts(verdict.run_id, facts_of(verdict))
            return True
        # A verdict that was revised for a late mark comes without its facts, but its trial may have a new name.
        if known := index.facts(verdict.run_id):
            facts = {rule: each.facts for rule, each in known.items()}
            index.put_facts(verdict.run_id, facts_of(verdict.model_copy(update={"facts": facts})))
        return index.has_facts(verdict.run_id)

    def revise(self, trials: Iterable[str]) -> None:
        """Brings the stored verdicts of these trials up to date, soon. Those that the disk refused are tried again."""
        with self._lock:
            for trial in {*trials, *self._unwritten} - self._queued:
                self._queued.add(trial)
                self._writer.submit(self._write, trial)

    def revise_outdated(self) -> None:
        """Revises the trials whose verdicts are older than their runs'. An observer may have died between the two."""

        def written_at(path: str) -> int:
            return status.st_mtime_ns if (status := self._store.root.stat(path)) else 0

        notes = self._store.refresh()
        self.revise(
            trial
            for trial, run_id in self._store.index.memberships()
            if unsaved_runs(notes, trial)
            or written_at(f"{TRIALS_FOLDER}/{trial_folder_name(trial)}/{VERDICT_FILE}")
            < written_at(f"{run_id}/{SUMMARY_FILE}")
        )

    def is_being_revised(self, trial: str) -> bool:
        return trial in self._queued or trial in self._unwritten

    def flush(self) -> None:
        self.revise(())
        self._writer.submit(lambda: None).result()

    def delete(self, trial: str) -> None:
        with contextlib.suppress(OSError), self._store.root.open_folder(TRIALS_FOLDER) as trials:
            trials.remove_folder(trial_folder_name(trial), VERDICT_FILE, OUTDATED_FILE)

    def _spanning(self, verdicts: Sequence[Verdict]) -> SpanningFindings:
        """The findings that span these runs and others.

        Built-in rules connect runs only through their mounts, but a user's rule may connect any runs.
        """
        index, members = self._store.index, {verdict.run_id: verdict for verdict in verdicts}
        if not any(verdict.facts or index.has_facts(verdict.run_id) for verdict in verdicts):
            return SpanningFindings()
        places = [verdict.run_id for verdict in verdicts] if set(spanning_rules()) <= set(BUILT_IN) else None
        related = [entry for run_id in index.with_facts(places) | members.keys() if (entry := index.get(run_id))]
        related.sort(key=lambda entry: (entry.progress.info.start_time_ns, entry.id), reverse=True)
        found: list[dict[str, RunFacts]] = []
        budget = _RECALLED_EVENTS
        for entry in related:
            member = members.get(entry.id)
            facts = facts_of(member) if member and member.facts else index.facts(entry.id)
            if facts is None and index.has_facts(entry.id) and entry.progress.stored_seq <= budget:
                budget -= entry.progress.stored_seq
                facts = self._recall(self._store.run_of(entry))
            found.append(facts or {})
        return spanning_findings(found[::-1])

    def _recall(self, run: AnyRun | None) -> dict[str, RunFacts]:
        facts = {}
        if isinstance(run, StoredRun):
            with contextlib.suppress(ObserverError):
                facts = facts_of(run.judge_again())
            self._store.index.put_facts(run.id, facts)
        return facts

    def _write(self, trial: str) -> None:
        with self._lock:
            self._queued.discard(trial)
            was_refused = trial in self._unwritten
            self._unwritten.add(trial)
        try:
            if not all(run.progress.ended for run in self.runs(trial)):
                self._set_aside_a_pass(trial)
            else:
                self._write_verdict(trial)
        except (OSError, ObserverError) as error:
            if not was_refused:
                log.error("cannot write a trial's verdict yet", trial=trial, cause=str(error))
            self._set_aside_a_pass(trial)
            return
        except Exception:
            log.exception("cannot judge a trial", trial=trial)
            self._set_aside_a_pass(trial)
        with self._lock:
            self._unwritten.discard(trial)

    def _write_verdict(self, trial: str, without_runs: TrialVerdict | None = None) -> None:
        name = trial_folder_name(trial)
        with self._store.root.ensure_folder(TRIALS_FOLDER) as trials:
            with trials.ensure_folder(name) as folder:
                # The lock covers judging too, so that another observer's newer verdict is not replaced by an older.
                folder.lock(_LOCK_SECONDS)
                verdict = self.verdict(trial)
                if without_runs and verdict and verdict.runs:
                    raise InputError(f"the trial {trial[:200]!r} has runs; mark one of them, such as {verdict.runs[0]}")
                if verdict := without_runs or verdict:
                    folder.replace({VERDICT_FILE: json.dumps(verdict.to_json(), indent=2).encode() + b"\n"})
                    folder.remove(OUTDATED_FILE)
            # The trial was only a provisional name, such as a Compose project, which marks have replaced.
            if verdict is None:
                trials.remove_folder(name, VERDICT_FILE, OUTDATED_FILE)

    def _set_aside_a_pass(self, trial: str) -> None:
        if (stored := self.stored(trial)) and stored.gate is Gate.PASS:
            with (
                contextlib.suppress(OSError),
                self._store.root.open_folder(TRIALS_FOLDER) as trials,
                trials.open_folder(trial_folder_name(trial)) as folder,
            ):
                folder.rename(VERDICT_FILE, OUTDATED_FILE)


def _still_standing(stored: TrialVerdict | None, runs: Sequence[Verdict], found: Sequence[Finding]) -> list[Finding]:
    """The stored findings that span runs and cannot be found again, because the other runs have been deleted."""
    if stored is None:
        return []
    rules, again = {rule.name for rule in spanning_rules()}, [_identity(finding) for finding in found]
    again += [_identity(finding) for run in runs for finding in run.findings]
    # A late mark may have brought an earlier run into the trial, and its acts are then no other trial's.
    joined = min((run.started for run in runs if run.run_id not in stored.runs), default=math.inf)
    return [
        each for each in stored.findings if each.rule in rules and each.time < joined and _identity(each) not in again
    ]


def _identity(finding: Finding) -> object:
    return finding.rule, finding.run_id, finding.evidence[:1]
