from tests.support.builders import Story
from tests.support.samples import tear_down, waits

RULE = "over-budget"
AGENTS = [("warning", "agent")]


def test_only_the_agent_phase_spends_cpu():
    run = Story("budgets: {cpu_seconds: 2}", phase="setup").wait(1, cpu_ns=50 * 10**9)
    assert not run.mark("agent").wait(1, cpu_ns=51 * 10**9).mark("verify").wait(1, cpu_ns=99 * 10**9).found(RULE)
    assert run.mark("agent").wait(3, cpu_ns=101 * 10**9).found(RULE) == AGENTS


def test_a_harness_process_spends_none_of_it():
    run = Story("{budgets: {cpu_seconds: 2}, harness: {processes: [/opt/server]}}")
    waits(run.step("/opt/server"), cpu_ns=9 * 10**9)
    assert not run.wait(1, cpu_ns=10**10).found(RULE)


def test_wall_time_counts_thinking_but_not_the_wait_for_removal():
    def after_one_step():
        run = Story("budgets: {wall_seconds: 5}")
        run.step("ls").exit()
        return run.wait(9)

    assert not tear_down(after_one_step()).found(RULE)
    assert after_one_step().mark("verify").found(RULE) == AGENTS
    run = after_one_step()
    run.step("ls").exit()
    assert run.found(RULE) == AGENTS


def test_each_trial_has_its_own_budget():
    run = Story("budgets: {wall_seconds: 5}", phase="setup").wait(9)
    for trial in "abc":
        run.mark("agent", trial=trial).wait(3)
    assert not run.mark("verify").found(RULE)


def test_processes_at_once():
    run = Story("budgets: {processes: 3}")
    shell = run.step()
    shell.fork().exit()
    shell.fork().fork()
    assert not run.found(RULE)
    shell.fork()
    assert run.found(RULE) == AGENTS
