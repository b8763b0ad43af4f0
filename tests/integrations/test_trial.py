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
