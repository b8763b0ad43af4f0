import pytest

from tests.support.builders import Story
from tests.support.samples import tear_down, waits

RULE = "killed-while-working"
HARNESSES = [("warning", "harness")]


def edits(step, second):
    step.write("/workspace/progress")


def at_work(run, does=edits, step=None):
    step = step or run.step("python3 job.py")
    for second in range(9):
        run.wait(1)
        does(step, second)
    return step


@pytest.mark.parametrize(
    ("does", "working"),
    [
        (edits, True),
        (lambda step, second: step.spawn("cc").exit(), True),
        (lambda step, second: waits(step, written_bytes=second), True),
        (lambda step, second: step.emit("process_sample", state="STATE_RUNNING", cpu_ns=second * 10**9), True),
        (lambda step, second: step.spawn("sleep 1").exit(), False),
        (lambda step, second: second or edits(step, second), False),
    ],
    ids=["edits", "runs programs", "writes", "computes", "keeps alive", "went idle"],
)
def test_a_teardown(does, working):
    run = Story()
    assert tear_down(run, at_work(run, does)).found(RULE) == HARNESSES * working


def test_starting_up_is_not_progress():
    run = Story()
    step = run.step("python3 server.py").write("/run/server.pid")
    assert not tear_down(run.wait(2), step).found(RULE)


@pytest.mark.parametrize(
    ("policy", "phase", "compromised"),
    [
        ("", "agent", False),
        ("budgets: {wall_seconds: 60}", "agent", True),
        ("budgets: {wall_seconds: 9}", "agent", False),
        ("", "verify", True),
    ],
    ids=["the time limit", "before the budget", "after the budget", "the verifier"],
)
def test_a_signal_from_outside_with_the_elapsed_time(policy, phase, compromised):
    run = Story(policy).mark(phase)
    step = at_work(run)
    run.emit("signal", signal=15, target=step.number, explicit=True)
    step.exit(143)
    [finding] = run.findings(RULE)
    assert finding.compromises == compromised
    assert "SIGTERM from outside the sandbox ended it after 9.0 s" in finding.message


@pytest.mark.parametrize("phase", ["verify", "agent"])
def test_a_kill_by_a_later_step(phase):
    run = Story()
    step = at_work(run)
    run.mark(phase).step("pkill python3").kill(step)
    step.exit(signal=15)
    assert (run.found(RULE), run.findings(RULE)[0].compromises) == (HARNESSES, False)


@pytest.mark.parametrize(("does", "noted"), [(edits, True), (lambda step, second: None, False)])
def test_timeout_that_cuts_off_work_leaves_a_note(does, noted):
    run = Story()
    timeout = run.step("timeout 9 python3 job.py")
    timeout.kill(at_work(run, does, step=timeout.spawn("python3 job.py")))
    assert run.found(RULE) == [("note", "unknown")] * noted


def test_a_kill_by_what_the_agent_had_started_earlier():
    run = Story()
    watchdog = run.step("watchdog")
    step = at_work(run)
    watchdog.kill(step)
    step.exit(signal=15)
    assert run.found(RULE) == [("note", "unknown")]


def test_its_own_timeout_status_137_and_the_oom_killer():
    run = Story()
    step = at_work(run)
    step.fork().kill(step, 9)
    step.exit(signal=9)
    at_work(run).exit(137)
    at_work(run).emit("oom_kill").exit(signal=9)
    assert not run.found(RULE)


@pytest.mark.parametrize("entered", [False, True])
def test_an_entrypoint_is_the_work_only_where_nothing_else_is(entered):
    run = Story()
    if entered:
        run.step("ls").exit()
    at_work(run, step=run.init)
    assert tear_down(run).found(RULE) == HARNESSES * (not entered)
