import pytest

from tests.support.builders import Story

STRICT = "rules: {oom-kill: {blame: agent}}"


@pytest.mark.parametrize(
    ("policy", "phase", "blame"),
    [("", "agent", "environment"), (STRICT, "agent", "agent"), (STRICT, "verify", "environment")],
)
def test_blame(policy, phase, blame):
    run = Story(policy).mark(phase)
    run.step("train").emit("oom_kill", limit_bytes=64 << 20).exit(signal=9)
    [finding] = run.findings()
    assert (finding.rule, finding.blame, finding.compromises) == ("oom-kill", blame, blame != "agent")
    assert "`train` when the sandbox reached its limit of 64 MiB" in finding.message
