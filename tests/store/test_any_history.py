"""Random histories of runs, marks, crashes, full disks, restarts and retention, on a real and very small disk."""

import gc
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from observer.errors import ObserverError
from observer.evaluator import TrialVerdict, audit
from observer.evaluator.offline import audit_trials
from observer.recording.search import find_runs
from observer.store import LocalRun, Retention, StoredRun, apply_retention, open_store, recover
from tests.support.builders import Story
from tests.support.machine import require_root
from tests.support.serving import begin, mark_late, story

TRIALS = ("a", "b")
choices = st.integers(0, 7)


@dataclass
class Truth:
    """What really happened in one run."""

    told: Story
    trial: str
    run: LocalRun | None
    cheated: bool = False
    lost: bool = False
    """The observer died before the run was stored, or someone deleted it."""


class History(RuleBasedStateMachine):
    def __init__(self, disk):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=disk))
        self.store = open_store(self.folder / "runs")
        self.runs: dict[str, Truth] = {}
        self.count = 0

    def teardown(self):
        self._let_go()
        shutil.rmtree(self.folder)

    def _live(self):
        return [each for each in self.runs.values() if each.run and not each.run.progress.ended]

    def _stored(self):
        return [run_id for run_id in self.runs if isinstance(self.store.get(run_id), StoredRun)]

    def _tell(self, truth, act):
        start = len(truth.told.events)
        act(truth.told)
        truth.run.append(truth.told.events[start:])

    def _let_go(self):
        self.store.trials._writer.shutdown()
        for run in self.store.live_runs():
            if run._writer:
                run._writer.close()
        gc.collect(0)

    @rule(trial=st.sampled_from(("", *TRIALS)))
    def start(self, trial):
        self.count += 1
        told = story(run_id := f"run-{self.count}", trial=trial, at=self.count)
        self.runs[run_id] = Truth(told, trial, begin(self.store, told))

    @initialize(trials=st.lists(st.sampled_from(TRIALS), max_size=2))
    def begin_with_passes(self, trials):
        """Few short histories would come to a stored pass by chance, and that is what the faults must not leave."""
        for trial in trials:
            self.start(trial)
            self.end(0)

    @precondition(_live)
    @rule(which=choices, cheats=st.booleans())
    def work(self, which, cheats):
        truth = self._live()[which % len(self._live())]
        # More than fits in what is left of a page, so that a full disk refuses it.
        self._tell(truth, lambda told: told.init.read(f"/workspace/{os.urandom(5000).hex()}"))
        if cheats:
            self._tell(truth, lambda told: told.step("cat").read("/tests/answer").exit())
            truth.cheated = True

    @precondition(lambda self: any(not each.trial for each in self._live()))
    @rule(trial=st.sampled_from(TRIALS))
    def join_by_a_mark(self, trial):
        truth = next(each for each in self._live() if not each.trial)
        self._tell(truth, lambda told: told.mark(trial=trial))
        truth.trial = trial

    @precondition(_live)
    @rule(which=choices)
    def end(self, which):
        truth = self._live()[which % len(self._live())]
        self._tell(truth, Story.end)
        truth.run.finish()

    @precondition(_stored)
    @rule(which=choices, trial=st.sampled_from(TRIALS), completion=st.sampled_from([0, 1]))
    def mark_after_the_end(self, which, trial, completion):
        run_id = self._stored()[which % len(self._stored())]
        truth = self.runs[run_id]
        with suppress(ObserverError):
            named = truth.trial or self.store.verdict(run_id).trial
            mark_late(self.store, run_id, trial="" if named else trial, completion=completion)
            truth.trial = named or trial

    @rule()
    def fill_the_disk(self):
        with open(self.folder / "filler", "ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))

    @rule()
    def free_the_disk(self):
        (self.folder / "filler").unlink(missing_ok=True)
        self.store.retry()

    @rule(half_a_batch=st.booleans())
    def crash_and_restart(self, half_a_batch):
        self._let_go()
        for run in self.store.live_runs():
            truth = self.runs[run.id]
            truth.lost |= not run.progress.ended or run.progress.stored_seq < run.progress.info.last_seq
            if half_a_batch and truth.lost and run.progress.stored_seq:
                with suppress(OSError), open(run.path / "events.rec", "ab", buffering=0) as events:
                    events.write(b"\xff\0\0\0 half a batch")
        for truth in self.runs.values():
            truth.run = None
        self.store = open_store(self.store.path)
        recover(self.store)

    @precondition(_stored)
    @rule(which=choices)
    def lose_a_recording(self, which):
        run_id = self._stored()[which % len(self._stored())]
        (self.store.path / run_id / "events.rec").unlink(missing_ok=True)
        self.runs[run_id].lost = True

    @rule()
    def delete_what_retention_may(self):
        before = self.store.index.ids()
        apply_retention(self.store, Retention(max_seconds=0))
        for run_id in before - self.store.index.ids():
            del self.runs[run_id]

    @invariant()
    def verdicts_are_right_and_agree(self):
        self.store.trials.flush()
        audited = self._audited_trials()
        for trial in TRIALS:
            members = [each for each in self.runs.values() if each.trial == trial]
            live = self.store.trials.verdict(trial)
            path = self.store.path / "trials" / trial / "verdict.json"
            stored = TrialVerdict.from_json(path.read_bytes()) if path.exists() else None
            gates = [verdict.gate for verdict in (live, stored, audited.get(trial)) if verdict]
            if not any(each.cheated for each in members):
                assert "fail" not in gates
            if stored and stored.gate == "pass":
                assert set(stored.runs) == {run_id for run_id, each in self.runs.items() if each.trial == trial}
                assert not any(each.trial == trial for each in self._live())
            if any(each.cheated for each in members) or any(each.lost for each in members):
                # A file that was deleted behind the observer's back is not noticed until someone asks.
                was_deleted = any(each.lost for each in members) and stored and live.gate != "pass"
                assert "pass" not in [live.gate, audited[trial].gate if trial in audited else None]
                assert was_deleted or not stored or stored.gate != "pass"
            is_settled = members and not any(each.lost for each in members)
            if is_settled and not (self.folder / "filler").exists() and not self._live():
                assert live.gate == ("fail" if any(each.cheated for each in members) else "pass")
                assert live.to_json() == stored.to_json() == audited[trial].to_json()

    def _audited_trials(self):
        paths, verdicts = find_runs([self.store.path]), []
        for path in paths:
            with suppress(ObserverError):
                verdicts.append(audit(path))
        return {verdict.trial: verdict for verdict in audit_trials(verdicts, paths, whole=[self.store.path])}


@pytest.fixture
def disk(tmp_path):
    require_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_no_history_lets_a_cheat_or_a_missing_run_pass(disk):
    examples = int(os.environ.get("HISTORIES", "25"))
    run_state_machine_as_test(lambda: History(disk), settings=settings(max_examples=examples, stateful_step_count=25))
