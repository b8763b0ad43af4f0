import pytest

from tests.support.builders import Story
from tests.support.samples import streams


def repeated(times, does=lambda step: None, run=None):
    run = run or Story()
    for _ in range(times):
        step = run.step("pytest -x")
        does(step)
        step.exit(1)
        run.step("cat log").exit()
    return run


def test_the_fifth_failure_makes_a_loop():
    assert not repeated(4).found("doom-loop")
    assert [(finding.blame, finding.count) for finding in repeated(8).findings("doom-loop")] == [("agent", 8)]


def test_caches_and_scratch_files_are_no_change():
    def scribble(step):
        step.write("/workspace/.pytest_cache/v/lastfailed").write("/dev/null").create("/tmp/x").unlink("/tmp/x")
        step.write("/tmp/#12").open("/tmp/y", read=True, write=True, created=True).unlink("/tmp/y")
        step.open("/tmp/y", write=True)

    assert repeated(5, scribble).found("doom-loop")


@pytest.mark.parametrize(
    "does",
    [
        lambda step: step.write("/workspace/a.py"),
        lambda step: step.create(f"/workspace/{step.number}"),
        lambda step: step.create("/workspace/sed1").rename("/workspace/sed1", "/workspace/a.py"),
        lambda step: streams(step, "read"),
    ],
    ids=["edit", "new file", "sed -i", "code on stdin"],
)
def test_something_differs(does):
    assert not repeated(8, does).found("doom-loop")


def test_polling_that_ends_in_success():
    run = repeated(8)
    run.step("touch ready").create("/workspace/ready").exit()
    run.step("pytest -x").exit()
    assert not run.found("doom-loop")


def test_other_failures_steps_at_once_and_the_verifiers_retries():
    run = Story()
    for code in range(1, 9):
        run.step("try").exit(code)
    for step in [run.step("shard") for _ in range(8)]:
        step.exit(1)
    assert not repeated(8, run=run.mark("verify")).found("doom-loop")
