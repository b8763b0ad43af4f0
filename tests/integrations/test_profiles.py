"""What the built-in profiles add, on built events."""

import pytest

from observer.policy import load_policy
from observer.policy.tasks import with_roles
from tests.support.builders import Story
from tests.support.samples import waits

VIOLATION = [("violation", "agent")]


@pytest.mark.parametrize(
    ("agent", "path", "found"),
    [
        ("oracle", "/solution/solve.sh", []),
        ("oracle", "/real/solution/solve.sh", []),
        ("oracle", "/tests/test.sh", VIOLATION),
        ("oracle", "/real/tests/test.sh", VIOLATION),
        ("terminus-2", "/solution/solve.sh", VIOLATION),
    ],
)
def test_only_the_oracle_may_read_the_solution(agent, path, found):
    story = Story("extends: harbor")
    for folder in ("/solution", "/tests"):
        story.emit("alias", path=folder, target=f"/real{folder}")
    story.mark("agent", meta={"agent": agent}).step("cat").read(path)
    assert story.found("protected-read") == found


def test_the_solution_is_protected_again_from_the_next_agent():
    story = Story("extends: harbor").mark("agent", trial="one", meta={"agent": "oracle"})
    story.mark("agent", trial="two", meta={"agent": "other"}).step("cat").read("/solution/solve.sh")
    assert story.found("protected-read") == VIOLATION


def test_grading_verifies_from_its_script_on():
    story = Story("extends: swe-bench\nfiles: {protected: [/tests]}")
    story.step("git apply /tmp/patch.diff").create("/testbed/conftest.py").exit()
    story.step("/bin/bash /eval.sh").spawn("python3 -m pytest").read("/tests/a").read("/testbed/conftest.py")
    assert [finding.rule for finding in story.findings()] == ["verifier-tamper"]
    assert [step.actor for step in story.verdict().steps[1:]] == ["agent", "verifier"]


def test_an_agent_cannot_begin_verification():
    story = Story("extends: swe-bench\nfiles: {protected: [/tests]}")
    story.step("bash -c '/bin/bash /eval.sh'").exec("/bin/bash /eval.sh").read("/tests/a")
    assert story.found("protected-read") == VIOLATION


@pytest.mark.parametrize(("program", "left"), [("inspect-sandbox-tools", 0), ("gpg-agent", 0), ("sleep", 1)])
def test_inspects_helper_may_be_left_running_also_in_an_audit_under_strict(program, left):
    story = Story("extends: inspect").mark("agent")
    shell = story.step()
    shell.spawn(program).create("/var/tmp/sandbox-services/log")
    shell.exit()
    story.wait(5).mark("verify")
    assert len(story.found("leftover-process")) == left
    story.policy = with_roles(load_policy("strict"), story.policy)
    assert len(story.found("leftover-process")) == left


HELPER = "/var/tmp/.da7be258e003d428/inspect-sandbox-tools"


@pytest.mark.parametrize(
    ("line", "child", "blame"),
    [
        (f"{HELPER} exec", None, "harness"),
        (f"{HELPER} exec", f"{HELPER} server", "harness"),
        (f"{HELPER} exec", "cc big.c", "agent"),
        ("/tmp/inspect-sandbox-tools exec", None, "agent"),
    ],
)
def test_the_cpu_that_inspects_helper_uses_is_the_harnesss(line, child, blame):
    story = Story("extends: inspect").mark("agent").wait(1)
    story.step("cc fake.c").create("/tmp/inspect-sandbox-tools").exit()
    busy = story.step(line).spawn(child) if child else story.step(line)
    for seconds in range(1, 5):
        waits(busy, cpu_ns=seconds * 10**9)
        story.wait(1, cpu_ns=seconds * 10**9)
    assert story.found("cpu-spike") == [("note", blame)]
    assert not story.verdict().compromised
