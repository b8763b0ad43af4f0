import contextlib
import json
import time
from concurrent.futures import Future

import pytest

from observer.errors import ObserverError
from observer.integrations.trial import ObservedTrial, Tally
from tests.support.builders import Story
from tests.support.jobs import standings
from tests.support.serving import POLICY, Served, begin, end, record, restarted, story
from tests.support.views import invoke


@pytest.mark.parametrize(
    ("again", "read", "gate"),
    [("main", "/readme", "inconclusive"), ("main", "/tests/answer", "fail"), ("database", "/readme", "pass")],
)
def test_a_trial_whose_container_was_restarted_cannot_pass(exits, tmp_path, monkeypatch, again, read, gate):
    served = Served(exits, tmp_path / "runs")
    monkeypatch.setenv("OBSERVER_SOCKET", str(served.socket))
    first = Story(POLICY, run_id="first", name="main", trial="project")
    run, trial = begin(served.store, first), ObservedTrial("trial")
    trial.begin(["first"], "agent", {})
    before = len(first.events)
    first.step("cat").read(read).exit()
    run.append(first.events[before:])
    end(run, first)
    record(served.store, Story(POLICY, run_id="second", name=again, trial="project", phase="setup", at=5))
    assert trial.result(list)["gate"] == gate
    served.store.flush()
    assert standings(served.store.path)["trial"] == {"inconclusive": "rerun", "fail": "cheated", "pass": "clean"}[gate]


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


@pytest.fixture
def served(exits, tmp_path, monkeypatch):
    served = Served(exits, tmp_path / "runs")
    monkeypatch.setenv("OBSERVER_SOCKET", str(served.socket))
    return served


def finished(served, name, **begun):
    """A trial whose container has gone."""
    record(served.store, story(name))
    trial = ObservedTrial(name)
    trial.begin([name], None, {"model": "m"}, **begun)
    return trial


def test_a_doubt_of_the_plugins_is_stored_with_the_runs(served):
    trial = finished(served, "doubted")
    trial.doubt("a hook failed")
    for result in (trial.result(list), trial.result(list), served.store.trials.verdict("doubted").to_json()):
        gaps = [(gap["reason"], gap["detail"]) for gap in result["coverage"]["gaps"]]
        assert (result["gate"], gaps) == ("inconclusive", [("unconfirmed", "a hook failed")])


def never_started(name="unstarted"):
    trial = ObservedTrial(name)
    trial.begin([], None, {"model": "m"})
    trial.report_error("EnvironmentStartTimeoutError", "docker run --token=hunter2hunter2\nand a long log")
    return trial.result(list)


def test_an_error_that_comes_after_the_container_has_gone_compromises_the_stored_verdict(served):
    trial = finished(served, "late")
    for _ in range(2):
        trial.report_error("VerifierTimeoutError", "")
    for result in (trial.result(list), served.store.verdict("late").to_json()):
        found = [(finding["rule"], finding["count"]) for finding in result["findings"]]
        assert (result["gate"], result["compromised"], found) == ("pass", True, [("harness-error", 1)])
        assert result["meta"]["harness_error"] == "VerifierTimeoutError"


def test_an_error_whose_mark_is_lost_is_still_in_the_result(box):
    box.trial.begin(["main"], "agent", {})
    with box.stall():
        box.trial.report_error("ApiError", "")
        result = box.trial.result(list)
    assert result["compromised"] and [finding["rule"] for finding in result["findings"]] == ["harness-error"]


@pytest.mark.parametrize("others", [0, 2])
def test_a_trial_that_never_had_a_container_is_counted(served, others):
    tally = Tally()
    for number in range(others):
        trial = finished(served, f"run-{number}")
        trial.mark(completion=1)
        tally.add(trial.name, trial.result(list))
    tally.add("unstarted", result := never_started())
    assert (result["gate"], result["compromised"], result["runs"]) == ("inconclusive", True, [])
    assert result["meta"]["harness_error_message"] == "docker run --token=[redacted]"
    assert str(tally).endswith(
        f"{others} pass, 0 fail, 1 inconclusive; 1 compromised; errors of the harness: 1 EnvironmentStartTimeoutError"
    )
    restarted(served.store).flush()
    status, out, err = invoke("compare", served.store.path, "--json")
    [group] = json.loads(out)["groups"]
    counts = [group[key] for key in ("trials", "inconclusive", "failed", "failed_compromised")]
    assert (status, group["configuration"], counts) == (0, {"model": "m"}, [others + 1, 1, 1, 1])
    assert "1 EnvironmentStartTimeoutError" in err and "hashes differ" not in err
    audited = invoke("audit", served.store.path, "--trials", "--json", "-j1")[1].splitlines()
    assert (len(audited), json.loads(audited[-1])["meta"]) == (others + 1, result["meta"])


def test_a_mark_without_a_sandbox_cannot_replace_a_trial_that_has_runs(served):
    finished(served, "real")
    with pytest.raises(ObserverError, match="has runs"):
        served.client.mark("", trial="real", meta={"harness_error": "Error"})
    assert served.client.trial_verdict("real").data["runs"] == ["real"]


def test_without_an_observer_the_result_still_has_the_error(tmp_path, monkeypatch):
    monkeypatch.setenv("OBSERVER_SOCKET", str(tmp_path / "absent"))
    result = never_started()
    assert result["compromised"] and result["meta"]["harness_error"] == "EnvironmentStartTimeoutError"


@pytest.mark.parametrize("policy", [None, "# " + "." * 36_000 + "\nlift: [/tests]"])
def test_a_long_instruction_fits_its_mark_and_floods_no_view(served, tmp_path, policy):
    instruction = "Install it.\n" + "é" * 40_000
    kept = finished(served, "long", instruction=instruction, policy=policy).result(list)["meta"]["instruction"]
    assert instruction.startswith(kept) and len(kept.encode()) > 16 << 10
    served.store.flush()
    for command in ("audit", "report", "compare --by instruction", "tail", "digest", "export --format csv"):
        status, out, _ = invoke(*command.split(), served.store.path / "long")
        most = 4000 if command == "digest" else 1000  # A model needs the instruction, within the digest's budget.
        assert status in (0, 1) and out and out.count("é") < most, command
    invoke("report", served.store.path / "long", "--html", tmp_path / "page.html")
    assert "<summary><span>Install it." in (tmp_path / "page.html").read_text()
