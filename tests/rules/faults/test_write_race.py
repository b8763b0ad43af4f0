import pytest

from tests.support.builders import Story

FILE = "/workspace/out"


def test_two_running_steps():
    run = Story()
    run.step("format").write(FILE)
    run.step("edit").write(FILE)
    assert run.found("write-race") == [("warning", "harness")]


@pytest.mark.parametrize(
    "does",
    [
        lambda step: step.write(FILE).exit(),
        lambda step: step.emit("write", path=FILE, inode=5, written_bytes=1, append=True),
        lambda step: step.emit("lock", inode=6, mode="MODE_EXCLUSIVE").write(FILE),
        lambda step: step.create(FILE).unlink(FILE),
        lambda step: step.write(FILE).story.wait(40),
        lambda step: step.exec("bash -i").write(FILE),
        lambda step: step.write(f"{FILE}{step.number}").fork().write(f"{FILE}{step.number}"),
    ],
    ids=["in turn", "log", "locked", "scratch", "long apart", "sessions", "within a step"],
)
def test_look_alikes(does):
    run = Story()
    does(run.step("one"))
    does(run.step("two"))
    assert not run.found("write-race")
