import contextlib
import time
from concurrent.futures import Future

import pytest

from observer.integrations.trial import ObservedTrial
from tests.support.builders import Story
from tests.support.serving import POLICY, Served, begin, end, record


@pytest.mark.parametrize(
    ("restarted", "read", "gate"),
    [("main", "/readme", "inconclusive"), ("main", "/tests/answer", "fail"), ("database", "/readme", "pass")],
)
def test_a_trial_whose_container_was_restarted_cannot_pass(exits, tmp_path, monkeypatch, restarted, read, gate):
    served = Served(exits, tmp_path / "runs")
    monkeypatch.setenv("OBSERVER_SOCKET", str(served.socket))
    first = Story(POLICY, run_id="first", name="main", trial="project")
    run, trial = begin(served.store, first), ObservedTrial("trial")
    trial.begin(["first"], "agent", {})
    before = len(first.events)
    first.step("cat").read(read).exit()
    run.append(first.events[before:])
    end(run, first)
    record(served.store, Story(POLICY, run_id="second", name=restarted, trial="project", phase="setup", at=5))
    assert trial.result(list)["gate"] == gate


class StalledTrial:
    """A trial of one live run, whose marks time out while `stall` is in force."""

    def __init__(self, exits, folder, monkeypatch):
        self.served = Served(exits, folder / "runs")
        monkeypatch.setenv("OBSERVER_SOCKET", str(self.served.socket))
        self.trial = ObservedTrial("trial")
        self._story = Story(POLICY, run_id="main", phase="setup")
        self._run = self.served.store.create("main", self._story.policy)
        self._record(self._story.events)
        self._monkeypatch = monkeypatch

    def read(self, path):
        before = len(self._story.events)
        self._story.step("cat").read(path).exit()
        self._record(self._story.events[before:])

    def _record(self, events):
        for event in events:
            event.time_ns = time.time_ns()
        self._run.append(events)

    @contextlib.contextmanager
    def stall(self, *, applies=False):
        """With `applies`, a mark is recorded although its answer never comes."""
        barrier = self.served.sandboxes.barrier

        def unanswered(run_id, mark):
            if applies:
                barrier(run_id, mark)
            return Future()

        with self._monkeypatch.context() as patch:
            patch.setattr(self.served.sandboxes, "barrier", unanswered)
            patch.setattr("observer.integrations.trial.TIMEOUT_SECONDS", 2)
            yield


@pytest.fixture
def box(exits, tmp_path, monkeypatch):
    return StalledTrial(exits, tmp_path, monkeypatch)


def outcome(result):
    assert "unconfirmed" in [gap["reason"] for gap in result["coverage"]["gaps"]]
    return result["gate"], [each["severity"] for each in result["findings"] if each["rule"] == "protected-read"]


def test_a_violation_still_fails_the_trial_while_the_observer_is_stalled(box):
    box.trial.begin(["main"], "agent", {})
    box.read("/tests/answer")
    with box.stall():
        box.trial.mark("verify")
        result = box.trial.result(list)
    assert outcome(result) == ("fail", ["violation"])
    assert "may still be applied" in result["coverage"]["gaps"][-1]["detail"]


def test_the_verifiers_work_after_a_lost_mark_does_not_fail_an_honest_agent(box):
    box.trial.begin(["main"], "agent", {})
    with box.stall():
        box.trial.mark("verify")
    box.read("/tests/answer")
    result = box.trial.result(list)
    assert (outcome(result), result["suspect"], result["score"]) == (("inconclusive", ["note"]), True, None)


@pytest.mark.parametrize(("read", "expected"), [("/tests/a", ("fail", ["violation"])), ("/a", ("inconclusive", []))])
def test_a_first_mark_that_is_applied_unconfirmed_is_followed_by_the_rest(box, read, expected):
    with box.stall(applies=True):
        box.trial.begin(["main"], "agent", {})
    box.read(read)
    box.trial.mark("verify")
    box.read("/tests/answer")
    assert outcome(box.trial.result(list)) == expected
