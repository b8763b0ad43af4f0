import pytest

from observer.evaluator.trials import judge_trials
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

RULE = "dirty-workspace"


def reused():
    run = Story(phase="setup").mark("agent", trial="a")
    run.step("solve").create("/workspace/answer").read("/workspace/answer").exit()
    return run.mark("setup", trial="b")


def test_a_reused_sandbox():
    run = reused()
    run.mark("verify").step("grade").read("/workspace/answer")
    [finding] = run.findings(RULE)
    assert (finding.blame, finding.part, finding.compromises) == ("harness", 1, True)


def test_setup_looks_at_the_file_and_restores_it():
    run = reused()
    run.step("git checkout .").read("/workspace/answer").write("/workspace/answer").exit()
    run.mark("agent").step("cat").read("/workspace/answer").read("/workspace/task")
    assert not run.found(RULE)


@pytest.mark.parametrize(
    ("trial", "volume", "restored", "found"),
    [("b", "data", False, 1), ("a", "data", False, 0), ("b", "other", False, 0), ("b", "data", True, 0)],
)
def test_a_shared_volume(trial, volume, restored, found):
    def mounted(source, destination):
        return [pb.Mount(type="volume", source=source, destination=destination)]

    first = Story(trial="a", mounts=mounted("data", "/data"))
    first.step("solve").create("/data/answer").exit()
    second = Story(trial=trial, phase="setup", run_id="run-2", at=60, mounts=mounted(volume, "/mnt"))
    if restored:
        second.step("reset").write("/mnt/answer").exit()
    second.mark("agent").step("cat").read("/mnt/answer")
    findings = judge_trials([first.end().verdict(), second.end().verdict()])[-1].findings
    assert [(f.rule, f.blame, f.chain, f.count) for f in findings] == [(RULE, "harness", ["cat"], 1)] * found
