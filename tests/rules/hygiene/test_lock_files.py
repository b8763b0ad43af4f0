import errno

import pytest

from tests.support.builders import Story

LOCK = "/workspace/.git/index.lock"


def refused(run, code=128):
    run.step("git add -A").open(LOCK, read=True, write=True, create=True, error=errno.EEXIST).exit(code)
    return run.found("stale-lock")


@pytest.mark.parametrize(
    ("wrapper", "blame"), [("timeout 9 git commit", "harness"), ("bash -c 'timeout 9 git commit'", "agent")]
)
def test_a_lock_file_is_the_fault_of_whoever_killed_its_maker(wrapper, blame):
    run = Story()
    first = run.step(wrapper)
    timeout = first.exec("timeout 9 git commit") if wrapper.startswith("bash") else first
    git = timeout.spawn("git commit").create(LOCK)
    timeout.kill(git, 9)
    git.exit(signal=9)
    timeout.exit(137)
    assert refused(run) == [("warning", blame)]
    assert run.verdict().compromised == (blame == "harness")


def test_one_that_came_with_the_image_counts_until_it_is_removed():
    run = Story()
    assert refused(run) == [("warning", "environment")]
    run.step("rm lock").unlink(LOCK).exit()
    assert not run.found("stale-lock")


def test_a_lock_whose_maker_lives_and_a_process_that_copes():
    run = Story()
    git = run.step("git commit").create(LOCK)
    assert not refused(run)
    git.exit(signal=9)
    assert not refused(run, code=0)
