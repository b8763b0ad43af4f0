import errno
import signal

import pytest

from tests.support.builders import Story
from tests.support.samples import left_by_a_step

RULE = "limit-reached"


def limited(policy=""):
    run = Story(policy)
    run.emit("environment", process_limit=64)
    return run


def no_fork(process):
    return process.emit("refused_fork", error=errno.EAGAIN)


@pytest.mark.parametrize(
    ("does", "says"),
    [
        (lambda step: no_fork(step).exit(1), "limit of 64 processes"),
        (lambda step: step.emit("write", path="/data/a", error=errno.ENOSPC).exit(1), "/data/a, because its disk"),
        (lambda step: step.mkdir("/data/a", error=errno.EDQUOT).exit(1), "quota"),
        (lambda step: step.emit("truncate", path="/dev/shm/a", error=errno.ENOSPC).exit(1), "--shm-size"),
        (lambda step: step.create("/dev/shm/a").exit(signal=signal.SIGBUS), "--shm-size"),
    ],
)
def test_it_names_the_limit(does, says):
    run = limited()
    does(run.step("work"))
    [finding] = run.findings(RULE)
    assert (finding.blame, finding.compromises, says in finding.message) == ("environment", True, True)


def test_work_that_copes_or_later_succeeds():
    run = limited()
    no_fork(run.step("make -j99")).exit()
    run.step("crash").exit(signal=signal.SIGBUS)
    no_fork(run.step("work")).exit(1)
    run.step("work").exit()
    assert not run.found(RULE)


@pytest.mark.parametrize(("policy", "left"), [("", 40), ("rules: {limit-reached: {blame: agent}}", 0)])
def test_an_agent_that_uses_the_limit_up_earns_no_rerun(policy, left):
    run = limited(policy)
    for _ in range(left):
        left_by_a_step(run, "sleep 999")
    no_fork(run.step("work")).exit(1)
    assert (run.found(RULE), run.verdict().compromised) == ([("warning", "agent")], False)
