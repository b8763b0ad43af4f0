import pytest

from tests.support.builders import Story
from tests.support.samples import left_by_a_step, tear_down

RULE = "cpu-throttled"


def grind(run, throttled=0.8, hog=None):
    for second in range(1, 9):
        if hog:
            hog.emit("process_sample", cpu_ns=int(second * 0.15e9))
        run.wait(1, cpu_ns=int(second * 0.2e9), throttled_ns=int(second * throttled * 1e9))


def timed_out(run, **options):
    timeout = run.step("timeout 8 python3 check.py")
    child = timeout.spawn("python3 check.py")
    grind(run, **options)
    timeout.kill(child).exit(124)


@pytest.mark.parametrize(("throttled", "found"), [(0.8, [("warning", "environment")]), (0.05, [])])
def test_a_time_out_counts_only_under_throttling(throttled, found):
    run = Story()
    run.emit("environment", cpu_limit=0.2)
    timed_out(run.mark("verify"), throttled=throttled)
    assert (run.found(RULE), run.verdict().compromised) == (found, bool(found))
    assert all("limit of 0.2 cores" in finding.message for finding in run.findings(RULE))


def test_throttled_work_that_finishes_or_later_succeeds():
    run = Story()
    timed_out(run)
    run.step("timeout 8 python3 check.py").exit()
    assert not run.found(RULE)


@pytest.mark.parametrize(("phase", "spoiled"), [("verify", True), ("agent", False)])
def test_the_tasks_own_time_limit_is_the_agents_result(phase, spoiled):
    run = Story().mark(phase)
    step = run.step("python3 check.py")
    grind(run)
    assert bool(tear_down(run, step).found(RULE)) == spoiled


def test_an_agent_cannot_earn_a_rerun_by_leaving_a_busy_process():
    run = Story()
    hog = left_by_a_step(run, "yes")
    timed_out(run.mark("verify"), hog=hog)
    assert (run.found(RULE), run.verdict().compromised) == ([("warning", "agent")], False)
