import pytest

from tests.support.builders import Story


@pytest.mark.parametrize(
    ("command", "size", "found"), [("bash", 20, 1), ("bash", 19, 0), ("make", 99, 0), ("make", 200, 1)]
)
def test_live_processes(command, size, found):
    run = Story("rules: {process-storm: {processes: 20}}")
    parent = run.step(command)
    for _ in range(size):
        parent.spawn("cc")
    assert run.found("process-storm") == [("warning", "agent")] * found


def test_one_after_another():
    run = Story("rules: {process-storm: {processes: 20}}")
    parent = run.step()
    for _ in range(100):
        parent.fork().exit()
    assert not run.found("process-storm")
