from tests.support.builders import Story
from tests.support.samples import left_by_a_step


def die(child):
    return child.exit().emit("process_sample", state="STATE_ZOMBIE")


def litter(parent, size):
    return [die(parent.fork()) for _ in range(size)]


def test_unreaped_children_fold_into_one_finding():
    run = Story()
    litter(run.step("python3 app.py"), 20)
    assert not run.wait(3).found("zombie")
    assert [(finding.blame, finding.count) for finding in run.wait(3).findings("zombie")] == [("agent", 20)]


def test_orphans_under_a_pid_1_that_never_reaps():
    run = Story()
    die(left_by_a_step(run, "sleep 0.1"))
    verdict = run.wait(6).verdict()
    assert (run.found("zombie"), verdict.hygiene, verdict.compromised) == ([("warning", "environment")], 1, False)


def test_an_agent_that_is_pid_1_answers_for_its_own_children():
    run = Story()
    litter(run.init, 1)
    assert run.wait(6).found("zombie") == [("warning", "agent")]


def test_a_child_that_died_in_setup():
    run = Story(phase="setup")
    litter(run.step("server"), 1)
    assert run.mark("agent").wait(6).found("zombie") == [("warning", "harness")]


def test_a_prompt_wait_or_a_silent_one():
    run = Story()
    parent = run.step("python3 app.py")
    reaped, gone = litter(parent, 2)
    run.wait(1)
    parent.reap(reaped)
    gone.emit("process_sample", state="STATE_GONE")
    assert not run.wait(9).found("zombie")


def test_workers_joined_in_order_but_not_a_late_sweep():
    for slow_sibling, expected in ((True, []), (False, [("warning", "agent")])):
        run = Story()
        parent = run.step("python3 pool.py")
        if slow_sibling:
            parent.fork()
        children = litter(parent, 8)
        run.wait(9)
        for child in children:
            parent.reap(child)
        assert run.found("zombie") == expected


def test_a_job_inherited_through_exec():
    run = Story()
    shell = run.step("bash -c x")
    job = shell.spawn("true")
    shell.exec("pytest")
    die(job)
    assert not run.wait(9).found("zombie")
